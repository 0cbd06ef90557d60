// The front end of an NVMe controller: doorbells, arbitration, command fetch, PRP walking and
// completion posting. Decoding commands, moving their data and the admin commands lie behind it.
//
// A stream moves one message at each rising edge at which valid and ready are both high.
module nvme_queue_engine
  import nvme_pkg::*;
(
  input  logic        clk_i,
  input  logic        rst_ni,
  input  settings_t   settings_i,
  output logic        busy_o,  // The next edge does something even if no stream moves.
  output status_t     status_o,

  // Queue management, from the firmware.
  input  logic        admin_valid_i,
  output logic        admin_ready_o,
  input  admin_t      admin_i,
  output logic        notice_valid_o,
  input  logic        notice_ready_i,
  output notice_t     notice_o,

  // The host's doorbell writes.
  input  logic        doorbell_valid_i,
  output logic        doorbell_ready_o,
  input  doorbell_t   doorbell_i,
  output logic        refusal_valid_o,
  input  logic        refusal_ready_i,
  output refusal_t    refusal_o,

  // DMA: commands and PRP lists are read, and completions written.
  output logic        fetch_valid_o,
  input  logic        fetch_ready_i,
  output read_t       fetch_o,
  input  logic        fetched_valid_i,
  output logic        fetched_ready_o,
  input  fetched_t    fetched_i,
  output logic        list_read_valid_o,
  input  logic        list_read_ready_i,
  output read_t       list_read_o,
  input  logic        list_valid_i,
  output logic        list_ready_o,
  input  list_entry_t list_i,
  output logic        post_valid_o,
  input  logic        post_ready_i,
  output post_t       post_o,

  // The rest of the controller.
  output logic        command_valid_o,
  input  logic        command_ready_i,
  output command_t    command_o,
  input  logic        walk_valid_i,
  output logic        walk_ready_o,
  input  walk_t       walk_i,
  output logic        page_valid_o,
  input  logic        page_ready_i,
  output page_t       page_o,
  input  logic        done_valid_i,
  output logic        done_ready_o,
  input  done_t       done_i
);

  // Reset and Stop visit the queues one a cycle, as their state lies in memories.
  logic    sweeping_q;
  action_e sweep_q;
  queue_t  swept_q;

  control_t control;
  logic     control_wanted, control_room, control_fire, sq_room, cq_room, refusal_room;
  ring_t    sq_ring, cq_ring, ring;
  verdict_e verdict;
  logic     rung;

  assign control_wanted   = sweeping_q || admin_valid_i || doorbell_valid_i;
  assign control_room     = sq_room && cq_room;
  assign admin_ready_o    = control_room && !sweeping_q;
  assign doorbell_ready_o = admin_ready_o && !admin_valid_i && refusal_room;
  assign rung             = doorbell_valid_i && doorbell_ready_o;
  assign control_fire     = (control_room && (sweeping_q || admin_valid_i))
                         || (rung && verdict == Accepted);

  always_comb begin
    control = '{
      action: admin_i.action,
      qprio:  admin_i.qprio,
      qid:    queue_t'(admin_i.qid),
      cq:     queue_t'(admin_i.cq),
      value:  admin_i.last,
      base:   admin_i.base
    };
    if (sweeping_q) begin
      control.action = sweep_q;
      control.qid    = swept_q;
    end else if (!admin_valid_i) begin
      control.action = doorbell_i.completion != '0 ? RingCq : RingSq;
      control.qid    = queue_t'(doorbell_i.qid);
      control.value  = index_t'(doorbell_i.value);
    end
  end

  // A head may move up to the tail, and a tail up to just short of the head.
  index_t moved, used;

  assign ring  = doorbell_i.completion != '0 ? cq_ring : sq_ring;
  assign moved = distance(ring.head, control.value, ring.last);
  assign used  = distance(ring.head, ring.tail, ring.last);

  always_comb begin
    if (doorbell_i.qid > settings_i.max_queue || !ring.live) verdict = NoQueue;
    else if (doorbell_i.value > 32'(ring.last)) verdict = OutOfRange;
    else if (doorbell_i.completion != '0 ? moved > used : moved < used) verdict = Overrun;
    else verdict = Accepted;
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni || (admin_valid_i && admin_ready_o && admin_i.action == Stop)) begin
      sweeping_q <= 1'b1;
      sweep_q    <= rst_ni ? Stop : Wipe;
      swept_q    <= '0;
    end else if (sweeping_q && control_room) begin
      sweeping_q <= 16'(swept_q) != settings_i.max_queue;
      swept_q    <= swept_q + 1'b1;
    end
  end

  stream_register #(.data_t(refusal_t)) u_refusal (
    .clk_i, .rst_ni,
    .push_i(rung && verdict != Accepted), .room_o(refusal_room),
    .data_i(refusal_t'{verdict, ring.last, ring.head, ring.tail, doorbell_i}),
    .valid_o(refusal_valid_o), .ready_i(refusal_ready_i), .data_o(refusal_o)
  );

  // A command is retired once its completion has been posted or is held.
  queue_t source, source_cq, retire;
  index_t source_head;
  logic   retire_valid, retire_ready, retire_room, completion_ready;
  logic   submission_busy, completion_busy, walker_busy, no_room, holding;

  assign status_o.no_room = 8'(no_room);
  assign status_o.cq_full = 8'(holding);

  assign done_ready_o = completion_ready && retire_room;
  assign busy_o = (sweeping_q && control_room) || submission_busy || completion_busy || walker_busy;

  stream_register #(.data_t(queue_t)) u_retire (
    .clk_i, .rst_ni,
    .push_i(done_valid_i && done_ready_o), .room_o(retire_room), .data_i(source),
    .valid_o(retire_valid), .ready_i(retire_ready), .data_o(retire)
  );

  nvme_submission u_submission (
    .busy_o(submission_busy), .no_room_o(no_room), .unfetched_o(status_o.unfetched),
    .arbitration_i(settings_i.arbitration), .max_commands_i(settings_i.max_commands),
    .control_wanted_i(control_wanted), .control_room_o(sq_room), .control_fire_i(control_fire),
    .control_i(control), .control_ring_o(sq_ring),
    .source_i(source), .source_cq_o(source_cq), .source_head_o(source_head),
    .retire_valid_i(retire_valid), .retire_ready_o(retire_ready), .retire_i(retire),
    .*
  );

  nvme_completion u_completion (
    .busy_o(completion_busy), .holding_o(holding),
    .control_wanted_i(control_wanted), .control_room_o(cq_room), .control_fire_i(control_fire),
    .control_i(control), .control_ring_o(cq_ring),
    .done_valid_i(done_valid_i && retire_room), .done_ready_o(completion_ready),
    .source_o(source), .source_cq_i(source_cq), .source_head_i(source_head),
    .*
  );

  nvme_prp_walker u_walker (.busy_o(walker_busy), .*);

`ifndef SYNTHESIS
  always @(posedge clk_i) if (rst_ni) begin
    the_queues_fit: assert (32'(settings_i.max_queue) < NumQueues);
    the_firmware_names_real_queues:
      assert (admin_valid_i ->
              admin_i.action <= Stop && admin_i.qid <= settings_i.max_queue
              && admin_i.cq <= settings_i.max_queue);
  end
`endif

endmodule
