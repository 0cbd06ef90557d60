peerlane_test(hw_test SOURCES machine_test.cpp LIBRARIES peerlane_hw)
peerlane_test(hw_export_test SOURCES export_test.cpp LIBRARIES peerlane_hw LABEL gpu)
