pcie_pkg.sv
../common/shared_fifo.sv
pcie_arbiter.sv
pcie_switch_port.sv
