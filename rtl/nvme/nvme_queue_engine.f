nvme_pkg.sv
../common/stream_register.sv
../common/shared_fifo.sv
nvme_arbiter.sv
nvme_submission.sv
nvme_completion.sv
nvme_prp_walker.sv
nvme_queue_engine.sv
