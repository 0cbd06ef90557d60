// One stage of a ready/valid stream. What it takes, it shows from the next cycle until it is taken.
module stream_register #(
  parameter type data_t = logic
) (
  input  logic  clk_i,
  input  logic  rst_ni,

  input  logic  push_i,  // Only while room_o is high.
  output logic  room_o,
  input  data_t data_i,

  output logic  valid_o,
  input  logic  ready_i,
  output data_t data_o
);

  assign room_o = !valid_o || ready_i;

  always_ff @(posedge clk_i) begin
    valid_o <= rst_ni && (push_i || !room_o);
    if (push_i) data_o <= data_i;
  end

`ifndef SYNTHESIS
  always @(posedge clk_i) if (rst_ni) begin
    nothing_is_overwritten: assert (push_i -> room_o);
  end
`endif

endmodule
