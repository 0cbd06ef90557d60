peerlane_test(doctor_test SOURCES diagnosis_test.cpp topology_test.cpp LIBRARIES peerlane_doctor)
