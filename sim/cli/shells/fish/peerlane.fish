# Completion of peerlane for fish. The program gives the words; where it gives none, files are offered.
function __peerlane_words
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -g __peerlane_found ($words[1] completion --words -- $words[2..] "$current" 2>/dev/null)
    set -q __peerlane_found[1]
end
complete -c peerlane -n __peerlane_words -f -a '$__peerlane_found'
