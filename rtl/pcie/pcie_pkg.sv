// What crosses the boundary of a switch port. rtl/adapters/port_pins.hpp has the same layouts.
package pcie_pkg;

  localparam int unsigned NumInputs = 64;
  localparam int unsigned BeatBytes = 128;

  // The flow-control classes.
  localparam int unsigned NumKinds = 3;
  typedef enum logic [7:0] {
    Posted     = 0,
    NonPosted  = 1,
    Completion = 2
  } kind_e;

  // Byte 0 of the payload is in bits 7:0 of the first beat.
  typedef logic [8*BeatBytes-1:0] beat_t;

  // It accompanies every beat of its packet. A non-posted packet is one beat, without data.
  typedef struct packed {
    logic [7:0]  relaxed;  // Not zero for a completion that may pass posted packets.
    logic [7:0]  source;   // The input that it came by.
    kind_e       kind;
    logic [7:0]  beats;
    logic [15:0] credits;  // What it takes of the far side's buffer: its bytes on the wire.
    logic [15:0] bytes;    // Carried or asked for.
    logic [31:0] id;       // Unique among the packets in the port.
    logic [63:0] address;
  } header_t;

  // Credits that the far side grants, by kind. The first grant after reset is its whole buffer.
  typedef logic [NumKinds-1:0][31:0] credits_t;

endpackage
