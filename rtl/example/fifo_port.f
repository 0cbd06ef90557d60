../pcie/pcie_pkg.sv
fifo_port.sv
