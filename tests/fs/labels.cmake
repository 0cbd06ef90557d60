# CTest reads this after it has discovered the tests.
set_tests_properties(FsOnGpu.AgreesWithTheModel PROPERTIES LABELS gpu RESOURCE_LOCK gpu)
set_tests_properties(FsMutants.ARecoveryWithoutItsBarrierIsCaught PROPERTIES LABELS mutants)
