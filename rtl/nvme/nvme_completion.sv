// The completion queues: posts each entry with its phase tag, and holds back those that find their
// queue full until the host moves its head.
module nvme_completion
  import nvme_pkg::*;
(
  input  logic     clk_i,
  input  logic     rst_ni,
  output logic     busy_o,
  output logic     holding_o,

  // control_wanted_i holds other work off, and control_i takes effect when control_fire_i is high.
  input  logic     control_wanted_i,
  output logic     control_room_o,
  input  logic     control_fire_i,
  input  control_t control_i,
  output ring_t    control_ring_o,  // Of the queue that control_i names.

  input  logic     done_valid_i,
  output logic     done_ready_o,
  input  done_t    done_i,

  // What the submission side knows of the queue that a completion answers.
  output queue_t   source_o,
  input  queue_t   source_cq_i,
  input  index_t   source_head_i,

  output logic     post_valid_o,
  input  logic     post_ready_i,
  output post_t    post_o
);

  typedef struct packed {
    logic     phase;
    address_t base;
    ring_t    ring;
  } cq_t;

  cq_t    cq_q[NumQueues];
  cq_t    cq, cq_d;
  queue_t id;
  logic   cq_write;

  // After a head doorbell or a deletion, one queue's held entries are posted or dropped.
  logic   draining_d, draining_q;
  queue_t drained_q;

  logic                 hold, hold_room, unhold;
  logic [NumQueues-1:0] holding;
  done_t                held, done;

  logic  full, post_push, post_room;
  post_t post;

  logic unused_control;
  assign unused_control = ^{control_i.qprio, control_i.cq};

  assign done     = draining_q ? held : done_i;
  assign source_o = queue_t'(done.qid);
  assign id       = draining_q ? drained_q : control_wanted_i ? control_i.qid : source_cq_i;
  assign cq       = cq_q[id];
  assign full     = step(cq.ring.tail, cq.ring.last) == cq.ring.head;

  assign busy_o         = draining_q && post_room;
  assign holding_o      = holding != '0;
  assign control_room_o = !draining_q;
  assign control_ring_o = cq_q[control_i.qid].ring;
  assign done_ready_o   = !draining_q && !control_wanted_i && post_room && (hold_room || !full);

  assign post = '{
    address: cq.base + 64'(cq.ring.tail) * CompletionBytes,
    entry: '{
      status: done.status[14:0],
      phase:  cq.phase,
      cid:    done.cid,
      sqid:   done.qid,
      sqhd:   source_head_i,
      dw1:    '0,
      dw0:    done.dw0
    }
  };

  always_comb begin
    cq_d       = cq;
    cq_write   = 1'b0;
    draining_d = draining_q;
    hold       = 1'b0;
    unhold     = 1'b0;
    post_push  = 1'b0;

    if (draining_q) begin
      draining_d = holding[id] && !(cq.ring.live && full);
      unhold     = draining_d && post_room;
      post_push  = unhold && cq.ring.live;
    end else if (control_fire_i) begin
      cq_write = 1'b1;
      unique case (control_i.action)
        CreateCq: cq_d = '{phase: 1'b1, base: control_i.base, ring: new_ring(control_i.value)};
        RingCq: begin
          cq_d.ring.head = control_i.value;
          draining_d     = holding[id];
        end
        DeleteCq, Stop, Wipe: begin
          cq_d       = '0;
          draining_d = holding[id];
        end
        default: cq_write = 1'b0;
      endcase
    end else if (done_valid_i && done_ready_o && cq.ring.live) begin
      hold      = full;
      post_push = !full;
    end

    if (post_push) begin
      cq_write       = 1'b1;
      cq_d.ring.tail = step(cq.ring.tail, cq.ring.last);
      cq_d.phase     = cq.phase ^ (cq.ring.tail == cq.ring.last);
    end
  end

  always_ff @(posedge clk_i) begin
    draining_q <= rst_ni && draining_d;
    drained_q  <= id;
    if (cq_write) cq_q[id] <= cq_d;
  end

  shared_fifo #(.data_t(done_t), .NumLists(NumQueues), .Depth(NumHeld)) u_held (
    .clk_i, .rst_ni,
    .push_i(hold), .push_list_i(id), .push_data_i(done_i), .room_o(hold_room),
    .list_i(drained_q), .front_o(held), .pop_i(unhold), .filled_o(holding)
  );

  stream_register #(.data_t(post_t)) u_post (
    .clk_i, .rst_ni,
    .push_i(post_push), .room_o(post_room), .data_i(post),
    .valid_o(post_valid_o), .ready_i(post_ready_i), .data_o(post_o)
  );

`ifndef SYNTHESIS
  always @(posedge clk_i) if (rst_ni) begin
    no_entry_overwrites_an_unread_one: assert (post_push -> cq_d.ring.tail != cq.ring.head);
    no_entry_passes_a_held_one: assert (post_push && !draining_q -> !holding[id]);
    a_status_fits_its_field: assert (post_push -> !done.status[15]);
  end
`endif

endmodule
