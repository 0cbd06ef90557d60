# Writes OUTPUT, which defines the function TABLE of sim/config/presets.hpp from the files below FOLDER
# that match PATTERN.
function(peerlane_embed_presets output table folder pattern)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/${pattern})
  set(rows "")
  foreach(file IN LISTS files)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${file})
    file(READ ${folder}/${file} text)
    cmake_path(GET file PARENT_PATH kind)
    cmake_path(GET file STEM name)
    string(APPEND rows "      {\"${kind}\", \"${name}\", R\"toml(${text})toml\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
#include "sim/config/presets.hpp"

std::span<const peerlane::sim::Preset> peerlane::sim::@table@() {
  static constexpr Preset kPresets[] = {
@rows@  };
  return kPresets;
}
]])
endfunction()
