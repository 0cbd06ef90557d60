# `./dev test` makes this environment.
set(python ${PROJECT_SOURCE_DIR}/.venv/bin/python)
foreach(name pages gates sweep slurm)
  add_test(NAME Reports.${name} COMMAND ${python} -m pytest -q -rs test_${name}.py
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(Reports.${name} PROPERTIES LABELS reports TIMEOUT 600
    SKIP_RETURN_CODE 77 ENVIRONMENT PEERLANE_PROGRAM=$<TARGET_FILE:peerlane>)
endforeach()
