peerlane_test(traces_test
  SOURCES placement_test.cpp shared_traces_test.cpp spool_test.cpp
  LIBRARIES peerlane_traces)
