// Says which submission queue is fetched from next, and how many commands it may give.
//
// The admin queue comes first, then the urgent class. The other three share the rest in rounds, in
// each of which a class may give as many commands as its weight. Queues of one class take turns in
// the order in which they asked. Under plain round robin, every I/O queue counts as urgent.
module nvme_arbiter
  import nvme_pkg::*;
(
  input  logic         clk_i,
  input  logic         rst_ni,
  input  arbitration_t arbitration_i,
  output logic         busy_o,

  input  logic         ask_i,  // A queue asks once for each turn.
  input  queue_t       asker_i,
  input  priority_e    asker_qprio_i,

  output logic         turn_valid_o,
  output queue_t       turn_o,
  output logic [31:0]  allowance_o,
  input  logic         take_i,
  input  logic [8:0]   taken_i  // Commands.
);

  // A line for each priority, under its number, and one for the admin queue.
  typedef logic [2:0] line_t;
  localparam int unsigned NumLines = 5;
  localparam line_t AdminLine = 4, UrgentLine = line_t'(Urgent);

  logic [NumLines-1:0] waiting;
  logic [3:1][8:0]     shares_q;  // What each weighted class has left of this round.
  line_t               asker_line, line;
  logic                has_share, new_round, unused_room;

  assign asker_line = asker_i == '0                ? AdminLine
                    : arbitration_i.weighted != '0 ? line_t'(asker_qprio_i)
                    :                                UrgentLine;

  always_comb begin
    line        = UrgentLine;
    allowance_o = 32'(arbitration_i.burst);
    has_share   = 1'b0;
    if (waiting[AdminLine]) begin
      line        = AdminLine;
      allowance_o = 1;
    end else if (!waiting[UrgentLine]) begin
      for (int k = 3; k >= 1; k--) begin
        if (waiting[k] && shares_q[k] != '0) begin
          line        = line_t'(k);
          allowance_o = least(32'(arbitration_i.burst), 32'(shares_q[k]));
          has_share   = 1'b1;
        end
      end
    end
  end

  assign turn_valid_o = waiting[line];
  assign new_round    = !turn_valid_o && waiting != '0;
  assign busy_o       = new_round;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      shares_q <= '0;
    end else if (new_round) begin
      for (int k = 1; k <= 3; k++) shares_q[k] <= 9'(arbitration_i.weights[k]) + 1'b1;
    end else if (take_i && has_share) begin
      shares_q[32'(line)] <= shares_q[32'(line)] - taken_i;
    end
  end

  shared_fifo #(.data_t(queue_t), .NumLists(NumLines), .Depth(NumQueues)) u_lines (
    .clk_i, .rst_ni,
    .push_i(ask_i), .push_list_i(asker_line), .push_data_i(asker_i), .room_o(unused_room),
    .list_i(line), .front_o(turn_o), .pop_i(take_i), .filled_o(waiting)
  );

`ifndef SYNTHESIS
  always @(posedge clk_i) if (rst_ni) begin
    a_priority_is_one_of_four: assert (ask_i -> asker_qprio_i <= Low);
    a_turn_keeps_to_its_allowance: assert (take_i -> 32'(taken_i) <= allowance_o);
  end
`endif

endmodule
