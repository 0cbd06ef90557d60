// The egress side of a PCIe switch port. It stores whole packets by input and flow-control class,
// and sends them as the far side's credits, the ordering rules and the arbiter allow.
//
// Within an input the oldest packet goes first. One that lacks credits is passed by packets of the
// other classes, but a posted one only by completions with relaxed ordering.
module pcie_switch_port
  import pcie_pkg::*;
#(
  parameter int unsigned NumHeaders = 2048,  // Of each class.
  parameter int unsigned NumBeats   = 4096   // Of posted data, and again of completion data.
) (
  input  logic     clk_i,
  input  logic     rst_ni,
  output logic     busy_o,     // The next edge does something even if no stream moves.
  output logic     starved_o,  // Packets wait, and all of them for credits.

  // From the crossbar. The beats of two packets do not mix.
  input  logic     in_valid_i,
  output logic     in_ready_o,
  input  header_t  in_i,
  input  beat_t    in_data_i,

  // To the link. A packet is chosen only while link_free_i is high, so as late as possible.
  input  logic     link_free_i,
  output logic     out_valid_o,
  input  logic     out_ready_i,
  output header_t  out_o,
  output beat_t    out_data_o,

  input  logic     credit_valid_i,
  output logic     credit_ready_o,
  input  credits_t credit_i
);

  typedef logic [$clog2(NumInputs)-1:0] input_t;
  typedef logic [$clog2(NumKinds)-1:0]  class_t;
  typedef logic [NumInputs-1:0]         inputs_t;
  typedef logic [NumKinds-1:0]          classes_t;
  typedef logic [63:0]                  age_t;  // A packet's rank by arrival. It never wraps.

  localparam class_t P = class_t'(Posted), Np = class_t'(NonPosted), Cpl = class_t'(Completion);

  typedef struct packed {
    header_t header;
    age_t    age;
  } entry_t;

  // Receiving: a packet's header is stored with its last beat.
  input_t     source;
  class_t     in_class;
  logic       receive, arrive;
  logic [7:0] received_q;
  age_t       arrivals_q;
  classes_t   header_room, data_room;

  assign source         = input_t'(in_i.source);
  assign in_class       = class_t'(in_i.kind);
  assign in_ready_o     = header_room[in_class] && data_room[in_class];
  assign receive        = in_valid_i && in_ready_o;
  assign arrive         = receive && received_q + 1'b1 == in_i.beats;
  assign credit_ready_o = 1'b1;

  // Choosing: the arbiter names an input, and the ordering rules one of its three oldest packets.
  // An input that has none to send stands aside until credits or another packet come.
  inputs_t     filled[NumKinds];
  inputs_t     waiting, requests, stalled_q;
  input_t      chosen;
  entry_t      front[NumKinds];
  logic [31:0] credits_q[NumKinds];
  classes_t    allowed;
  class_t      oldest;

  assign waiting   = filled[P] | filled[Np] | filled[Cpl];
  assign requests  = waiting & ~stalled_q;
  assign starved_o = waiting != '0 && requests == '0;

  always_comb begin
    allowed = '0;
    oldest  = P;
    for (int unsigned k = 0; k < NumKinds; k++) begin
      automatic logic behind_posted = filled[P][chosen] && front[P].age < front[k].age;
      automatic logic may_pass      = class_t'(k) == Cpl && front[k].header.relaxed != '0;
      automatic logic paid_for      = 32'(front[k].header.credits) <= credits_q[k];
      if (filled[k][chosen] && paid_for && (!behind_posted || may_pass)) begin
        if (allowed == '0 || front[k].age < front[oldest].age) oldest = class_t'(k);
        allowed[k] = 1'b1;
      end
    end
  end

  // Sending: the first beat enters the output register in the cycle of the choice.
  logic [7:0] unsent_q;  // Beats of the packet in out_o.
  logic       out_room, choose, start, send;
  input_t     out_source;
  class_t     out_class;
  beat_t      posted_data, completion_data;

  assign out_room   = !out_valid_o || out_ready_i;
  assign choose     = unsent_q == '0 && out_room && link_free_i && requests != '0;
  assign start      = choose && allowed != '0;
  assign send       = start || (unsent_q != '0 && out_room);
  assign out_source = unsent_q == '0 ? chosen : input_t'(out_o.source);
  assign out_class  = unsent_q == '0 ? oldest : class_t'(out_o.kind);
  assign busy_o     = choose || send;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      received_q  <= '0;
      arrivals_q  <= '0;
      stalled_q   <= '0;
      unsent_q    <= '0;
      out_valid_o <= 1'b0;
      for (int unsigned k = 0; k < NumKinds; k++) credits_q[k] <= '0;
    end else begin
      if (receive) received_q <= arrive ? '0 : received_q + 1'b1;
      if (choose && !start) stalled_q[chosen] <= 1'b1;
      if (arrive) begin
        arrivals_q        <= arrivals_q + 1'b1;
        stalled_q[source] <= 1'b0;
      end
      if (credit_valid_i) stalled_q <= '0;

      if (credit_valid_i || start) begin
        for (int unsigned k = 0; k < NumKinds; k++) begin
          credits_q[k] <= credits_q[k] + (credit_valid_i ? credit_i[k] : '0)
                        - (start && oldest == class_t'(k) ? 32'(front[k].header.credits) : '0);
        end
      end

      out_valid_o <= send || !out_room;
      if (send) unsent_q <= (start ? front[oldest].header.beats : unsent_q) - 1'b1;
    end
  end

  always_ff @(posedge clk_i) begin
    if (start) out_o <= front[oldest].header;
    if (send) out_data_o <= out_class == Cpl ? completion_data : posted_data;
  end

  pcie_arbiter u_arbiter (
    .clk_i, .rst_ni,
    .wake_i(arrive && !waiting[source]), .woken_i(source),
    .requests_i(requests), .chosen_o(chosen), .grant_i(start)
  );

  for (genvar k = 0; k < NumKinds; k++) begin : g_class
    shared_fifo #(.data_t(entry_t), .NumLists(NumInputs), .Depth(NumHeaders)) u_headers (
      .clk_i, .rst_ni,
      .push_i(arrive && in_class == k), .push_list_i(source), .push_data_i({in_i, arrivals_q}),
      .room_o(header_room[k]),
      .list_i(chosen), .front_o(front[k]), .pop_i(start && oldest == k), .filled_o(filled[k])
    );
  end

  inputs_t unused_posted_filled, unused_completion_filled;

  shared_fifo #(.data_t(beat_t), .NumLists(NumInputs), .Depth(NumBeats)) u_posted_data (
    .clk_i, .rst_ni,
    .push_i(receive && in_class == P), .push_list_i(source), .push_data_i(in_data_i),
    .room_o(data_room[P]),
    .list_i(out_source), .front_o(posted_data), .pop_i(send && out_class == P),
    .filled_o(unused_posted_filled)
  );

  shared_fifo #(.data_t(beat_t), .NumLists(NumInputs), .Depth(NumBeats)) u_completion_data (
    .clk_i, .rst_ni,
    .push_i(receive && in_class == Cpl), .push_list_i(source), .push_data_i(in_data_i),
    .room_o(data_room[Cpl]),
    .list_i(out_source), .front_o(completion_data), .pop_i(send && out_class == Cpl),
    .filled_o(unused_completion_filled)
  );

  assign data_room[Np] = 1'b1;

`ifndef SYNTHESIS
  // Assertions are immediate, as Verilator would copy whole memories to sample a property.
  logic paid, passes_posted, relaxed;
  assign paid          = 32'(front[oldest].header.credits) <= credits_q[oldest];
  assign passes_posted = filled[P][chosen] && front[P].age < front[oldest].age;
  assign relaxed       = oldest == Cpl && front[Cpl].header.relaxed != '0;

  always @(posedge clk_i) if (rst_ni) begin
    a_header_is_well_formed:
      assert (in_valid_i ->
              in_i.kind <= Completion && 32'(in_i.source) < NumInputs && in_i.beats != '0);
    no_packet_leaves_without_credits: assert (start -> paid);
    only_a_relaxed_completion_passes_a_posted_packet: assert (start && passes_posted -> relaxed);
  end
`endif

endmodule
