// Shares a port among its inputs by packets. The input that has had the fewest turns goes next,
// and of equals the lowest. One that waited for credits thus makes up for it.
module pcie_arbiter
  import pcie_pkg::*;
#(
  localparam type input_t = logic [$clog2(NumInputs)-1:0]
) (
  input  logic                 clk_i,
  input  logic                 rst_ni,

  input  logic                 wake_i,  // An input that had no packet gets one.
  input  input_t               woken_i,

  input  logic [NumInputs-1:0] requests_i,
  output input_t               chosen_o,
  input  logic                 grant_i
);

  typedef logic [63:0] turn_t;  // It never wraps.

  turn_t                turn_q[NumInputs];
  logic [NumInputs-1:0] known_q;  // Whose turn_q has been written since reset.
  turn_t                latest_d, latest_q, fewest;

  assign latest_d = grant_i ? fewest : latest_q;

  always_comb begin
    chosen_o = '0;
    fewest   = '1;
    // Passing over empty groups changes nothing but the speed of simulation.
    for (int unsigned group = 0; group < NumInputs; group += 4) begin
      if (requests_i[group+:4] != '0) begin
        for (int unsigned i = 0; i < 4; i++) begin
          if (requests_i[group+i] && turn_q[group+i] < fewest) begin
            chosen_o = input_t'(group + i);
            fewest   = turn_q[group+i];
          end
        end
      end
    end
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      known_q  <= '0;
      latest_q <= '0;
    end else begin
      // An input that was idle has saved up no turns.
      if (wake_i && (!known_q[woken_i] || turn_q[woken_i] < latest_d)) begin
        turn_q[woken_i]  <= latest_d;
        known_q[woken_i] <= 1'b1;
      end
      if (grant_i) turn_q[chosen_o] <= fewest + 1'b1;
      latest_q <= latest_d;
    end
  end

`ifndef SYNTHESIS
  always @(posedge clk_i) if (rst_ni) begin
    a_grant_answers_a_request: assert (grant_i -> requests_i[chosen_o]);
  end
`endif

endmodule
