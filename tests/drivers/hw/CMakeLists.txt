peerlane_test(hw_test SOURCES machine_test.cpp LIBRARIES peerlane_hw)
