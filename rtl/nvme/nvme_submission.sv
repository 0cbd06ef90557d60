// The submission queues: fetches their commands in bursts as the arbiter gives them turns, and
// counts each command until it is retired. It changes one queue a cycle.
module nvme_submission
  import nvme_pkg::*;
(
  input  logic        clk_i,
  input  logic        rst_ni,
  output logic        busy_o,

  input  arbitration_t arbitration_i,
  input  logic [31:0]  max_commands_i,
  output logic         no_room_o,
  output logic [31:0]  unfetched_o,

  // control_wanted_i holds other work off, and control_i takes effect when control_fire_i is high.
  input  logic        control_wanted_i,
  output logic        control_room_o,
  input  logic        control_fire_i,
  input  control_t    control_i,
  output ring_t       control_ring_o,  // Of the queue that control_i names.

  input  queue_t      source_i,
  output queue_t      source_cq_o,
  output index_t      source_head_o,

  input  logic        retire_valid_i,
  output logic        retire_ready_o,
  input  queue_t      retire_i,

  output logic        fetch_valid_o,
  input  logic        fetch_ready_i,
  output read_t       fetch_o,

  input  logic        fetched_valid_i,
  output logic        fetched_ready_o,
  input  fetched_t    fetched_i,

  output logic        command_valid_o,
  input  logic        command_ready_i,
  output command_t    command_o,

  output logic        notice_valid_o,
  input  logic        notice_ready_i,
  output notice_t     notice_o
);

  typedef struct packed {
    logic        deleting;
    logic        in_turn;   // It waits for its turn, or is being fetched from.
    priority_e   qprio;
    queue_t      cq;
    ring_t       ring;
    logic [31:0] commands;  // Being fetched or executed.
    address_t    base;
  } sq_t;

  sq_t         sq_q[NumQueues];
  sq_t         sq, sq_d;
  queue_t      id;
  logic [31:0] commands_q;

  logic    fetch_push, fetch_room, command_push, command_room, notice_room;
  notice_t notice;

  logic take_fetched, take_retire, take_turn;

  assign control_room_o  = notice_room;
  assign control_ring_o  = sq_q[control_i.qid].ring;
  assign source_cq_o     = sq_q[source_i].cq;
  assign source_head_o   = sq_q[source_i].ring.head;
  assign retire_ready_o  = !control_wanted_i && notice_room;
  assign take_retire     = retire_valid_i && retire_ready_o;
  assign fetched_ready_o = retire_ready_o && !retire_valid_i && command_room;
  assign take_fetched    = fetched_valid_i && fetched_ready_o;

  function automatic logic [31:0] unfetched(ring_t ring);
    return ring.live ? 32'(distance(ring.head, ring.tail, ring.last)) : '0;
  endfunction

  // The queue whose turn is next, and how many commands it may take.
  logic        ask_turn, turn_valid, turn_is_admin, turn_fits, arbiter_busy;
  queue_t      turn;
  ring_t       turn_ring;
  address_t    turn_address;
  logic [31:0] allowance, wanted, count;

  assign turn_is_admin = turn == '0;
  assign turn_ring     = sq_q[turn].ring;
  assign turn_address  = sq_q[turn].base + 64'(turn_ring.head) * 64'(CommandBytes);
  assign wanted        = least(unfetched(turn_ring), allowance);
  // The admin queue does not wait for room, so that a full controller still answers.
  assign turn_fits     = turn_is_admin || commands_q + wanted <= max_commands_i;
  // One read neither wraps nor leaves its page.
  assign count = least(least(wanted, 32'(turn_ring.last) + 1 - 32'(turn_ring.head)),
                       to_page_end(turn_address[11:0]) / CommandBytes);

  assign take_turn  = turn_valid && turn_fits && fetch_room
                   && !control_wanted_i && !retire_valid_i && !take_fetched;
  assign fetch_push = take_turn && count != '0;
  assign busy_o     = take_turn || take_retire || arbiter_busy;
  assign no_room_o  = turn_valid && !turn_fits;

  assign id = control_wanted_i ? control_i.qid
            : retire_valid_i   ? retire_i
            : take_fetched     ? queue_t'(fetched_i.tag)
            :                    turn;
  assign sq = sq_q[id];

  logic wipe;
  assign wipe = control_fire_i && control_i.action == Wipe;

  always_comb begin
    sq_d         = sq;
    command_push = 1'b0;
    ask_turn     = 1'b0;
    notice       = '{qid: 16'(id), default: '0};

    if (control_fire_i) begin
      unique case (control_i.action)
        CreateSq: begin
          sq_d.base  = control_i.base;
          sq_d.ring  = new_ring(control_i.value);
          sq_d.cq    = control_i.cq;
          sq_d.qprio = control_i.qprio;
        end
        RingSq: begin
          sq_d.ring.tail = control_i.value;
          ask_turn       = 1'b1;
        end
        DeleteSq: {sq_d.ring.live, sq_d.deleting} = 2'b01;
        Stop:     sq_d.ring.live = 1'b0;
        Wipe:     sq_d = '0;
        default:  ;
      endcase
    end else if (take_retire) begin
      sq_d.commands = sq.commands - 1'b1;
    end else if (take_fetched) begin
      command_push = fetched_i.failed == '0 && sq.ring.live;
      if (command_push) sq_d.ring.head = step(sq.ring.head, sq.ring.last);
      else sq_d.commands = sq.commands - 1'b1;
      if (fetched_i.last != '0) begin
        sq_d.in_turn      = 1'b0;
        ask_turn          = command_push;
        notice.unreadable = fetched_i.failed;
      end
    end else if (take_turn) begin
      sq_d.commands = sq.commands + count;
      sq_d.in_turn  = fetch_push;
    end

    ask_turn &= !sq_d.in_turn && unfetched(sq_d.ring) != '0;
    sq_d.in_turn |= ask_turn;
    if ((control_fire_i || take_retire || take_fetched) && sq_d.deleting && sq_d.commands == '0)
    begin
      sq_d.deleting  = 1'b0;
      notice.deleted = 8'd1;
    end
  end

  always_ff @(posedge clk_i) begin
    if (control_fire_i || take_retire || take_fetched || take_turn) sq_q[id] <= sq_d;
    if (!rst_ni || wipe) begin
      commands_q  <= '0;
      unfetched_o <= '0;
    end else begin
      commands_q  <= commands_q + sq_d.commands - sq.commands;
      unfetched_o <= unfetched_o + unfetched(sq_d.ring) - unfetched(sq.ring);
    end
  end

  nvme_arbiter u_arbiter (
    .clk_i, .rst_ni, .arbitration_i, .busy_o(arbiter_busy),
    .ask_i(ask_turn), .asker_i(id), .asker_qprio_i(sq.qprio),
    .turn_valid_o(turn_valid), .turn_o(turn), .allowance_o(allowance),
    .take_i(take_turn), .taken_i(9'(count))
  );

  stream_register #(.data_t(read_t)) u_fetch (
    .clk_i, .rst_ni,
    .push_i(fetch_push), .room_o(fetch_room),
    .data_i(read_t'{tag: 16'(turn), bytes: 16'(count * CommandBytes), address: turn_address}),
    .valid_o(fetch_valid_o), .ready_i(fetch_ready_i), .data_o(fetch_o)
  );

  stream_register #(.data_t(command_t)) u_command (
    .clk_i, .rst_ni,
    .push_i(command_push), .room_o(command_room),
    .data_i(command_t'{qid: fetched_i.tag, entry: fetched_i.entry}),
    .valid_o(command_valid_o), .ready_i(command_ready_i), .data_o(command_o)
  );

  stream_register #(.data_t(notice_t)) u_notice (
    .clk_i, .rst_ni,
    .push_i({notice.deleted, notice.unreadable} != '0), .room_o(notice_room), .data_i(notice),
    .valid_o(notice_valid_o), .ready_i(notice_ready_i), .data_o(notice_o)
  );

`ifndef SYNTHESIS
  always @(posedge clk_i) if (rst_ni) begin
    only_a_fetched_command_completes: assert (take_retire -> sq.commands != '0);
    data_answers_a_fetch: assert (take_fetched -> sq.in_turn);
    the_head_never_passes_the_tail: assert (command_push -> sq.ring.head != sq.ring.tail);
  end
`endif

endmodule
