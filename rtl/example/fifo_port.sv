// The simplest switch port that works, as an example of one's own block. All packets share one
// queue, so a small one waits behind every large one that came before it.
module fifo_port
  import pcie_pkg::*;
#(
  parameter int unsigned Depth = 1024  // Beats. A power of two.
) (
  input  logic     clk_i,
  input  logic     rst_ni,
  output logic     busy_o,
  output logic     starved_o,

  input  logic     in_valid_i,
  output logic     in_ready_o,
  input  header_t  in_i,
  input  beat_t    in_data_i,

  input  logic     link_free_i,
  output logic     out_valid_o,
  input  logic     out_ready_i,
  output header_t  out_o,
  output beat_t    out_data_o,

  input  logic     credit_valid_i,
  output logic     credit_ready_o,
  input  credits_t credit_i
);

  localparam int unsigned Bits = $clog2(Depth);

  header_t       headers_q[Depth];
  beat_t         data_q[Depth];
  logic [Bits:0] write_q, read_q;
  logic [7:0]    unsent_q;  // Beats of the packet that has been paid for.
  credits_t      credits_q, spent;
  logic          filled, affordable, start;

  assign filled     = write_q != read_q;
  assign affordable = 32'(out_o.credits) <= credits_q[out_o.kind[1:0]];
  assign start      = filled && unsent_q == '0 && affordable && link_free_i;

  assign busy_o         = start;
  assign starved_o      = filled && unsent_q == '0 && !affordable;
  assign in_ready_o     = write_q - read_q != (Bits + 1)'(Depth);
  assign credit_ready_o = 1'b1;
  assign out_valid_o    = filled && unsent_q != '0;
  assign out_o          = headers_q[read_q[Bits-1:0]];
  assign out_data_o     = data_q[read_q[Bits-1:0]];

  always_comb begin
    spent = '0;
    if (start) spent[out_o.kind[1:0]] = 32'(out_o.credits);
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      {write_q, read_q, unsent_q, credits_q} <= '0;
    end else begin
      if (in_valid_i && in_ready_o) begin
        headers_q[write_q[Bits-1:0]] <= in_i;
        data_q[write_q[Bits-1:0]]    <= in_data_i;
        write_q                      <= write_q + 1'b1;
      end
      if (start) unsent_q <= out_o.beats;
      if (out_valid_o && out_ready_i) begin
        read_q   <= read_q + 1'b1;
        unsent_q <= unsent_q - 1'b1;
      end
      for (int unsigned k = 0; k < NumKinds; k++) begin
        credits_q[k] <= credits_q[k] + (credit_valid_i ? credit_i[k] : '0) - spent[k];
      end
    end
  end

`ifndef SYNTHESIS
  always @(posedge clk_i) if (rst_ni) begin
    a_header_is_well_formed:
      assert (in_valid_i ->
              in_i.kind inside {Posted, NonPosted, Completion} && 32'(in_i.source) < NumInputs);
  end
`endif

endmodule
