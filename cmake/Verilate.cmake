# A script: runs Verilator on one design, and gathers its output into two files to compile.
# Rtl.cmake gives it VERILATOR, ARGUMENTS, FOLDER, PREFIX, TOP, PINS and ENTRY.
file(REMOVE_RECURSE ${FOLDER})
file(MAKE_DIRECTORY ${FOLDER})
execute_process(
  COMMAND ${VERILATOR} --cc --assert --trace --trace-structs -O3 --x-assign fast --x-initial fast
          --timescale 1ps/1ps --unroll-count 8 --no-decoration
          --top-module ${TOP} --prefix ${PREFIX} --Mdir ${FOLDER} ${ARGUMENTS}
  COMMAND_ERROR_IS_FATAL ANY)

file(GLOB generated RELATIVE ${FOLDER} ${FOLDER}/${PREFIX}*.cpp)
set(hot "")
set(cold "")
foreach(file IN LISTS generated)
  if(file MATCHES "__(Slow|Trace|Syms)")
    string(APPEND cold "#include \"${file}\"\n")
  else()
    string(APPEND hot "#include \"${file}\"\n")
  endif()
endforeach()
file(WRITE ${FOLDER}/cold.cpp "${cold}")
file(WRITE ${FOLDER}/hot.cpp "${hot}
#include \"rtl/verilator/verilated_block.hpp\"

using namespace peerlane::rtl;

extern \"C\" [[gnu::visibility(\"default\")]] const Design* ${ENTRY}() {
  static constexpr Design kDesign = VerilatedBlock<${PREFIX}, ${PINS}>::design(\"${TOP}\");
  return &kDesign;
}
")
