// What crosses the boundary of a queue engine. rtl/adapters/engine_pins.hpp has the same layouts,
// which is why every field of a message is whole bytes.
package nvme_pkg;

  localparam int unsigned NumQueues = 1024;  // With the admin queue.
  localparam int unsigned NumWalks  = 1024;  // PRP walks under way at once.
  localparam int unsigned NumHeld   = 1024;  // Completions that wait for room in their queues.

  localparam int unsigned     PageBytes       = 4096;
  localparam int unsigned     CommandBytes    = 64;
  localparam longint unsigned CompletionBytes = 16;

  typedef logic [63:0]  address_t;
  typedef logic [15:0]  index_t;  // Of an entry in its queue.
  typedef logic [15:0]  tag_t;
  typedef logic [511:0] sq_entry_t;

  // QPRIO of Create I/O Submission Queue.
  typedef enum logic [7:0] {
    Urgent = 0,
    High   = 1,
    Medium = 2,
    Low    = 3
  } priority_e;

  typedef struct packed {
    logic [3:1][7:0] weights;   // By priority: commands in a round, less one.
    logic [7:0]      weighted;  // Not zero for weighted round robin (CC.AMS).
    logic [7:0]      burst;     // The most commands fetched from a queue in its turn.
  } arbitration_t;

  typedef struct packed {
    arbitration_t arbitration;
    logic [31:0]  max_commands;  // Fetched and not yet completed.
    logic [15:0]  max_queue;     // The highest queue id. It changes only in reset.
  } settings_t;

  // For statistics only.
  typedef struct packed {
    logic [7:0]  cq_full;    // Not zero while a completion waits for room in its queue,
    logic [7:0]  no_room;    // and while a turn waits for commands to complete.
    logic [31:0] unfetched;  // Commands that were rung and not yet fetched.
  } status_t;

  // Only the first five come from outside.
  typedef enum logic [7:0] {
    CreateSq = 0,
    CreateCq = 1,
    DeleteSq = 2,  // Drops what was not fetched. A notice follows once the rest has completed.
    DeleteCq = 3,
    Stop     = 4,  // Drops every queue. Fetched commands still need their done_t.
    RingSq   = 5,
    RingCq   = 6,
    Wipe     = 7
  } action_e;

  // From the firmware, which has checked the admin command.
  typedef struct packed {
    action_e     action;
    priority_e   qprio;
    logic [15:0] qid;
    logic [15:0] cq;
    index_t      last;  // Entries, less one.
    address_t    base;
  } admin_t;

  typedef struct packed {
    logic [7:0]  completion;  // Not zero for a completion queue's head doorbell.
    logic [15:0] qid;
    logic [31:0] value;
  } doorbell_t;

  typedef struct packed {
    logic   live;
    index_t last;
    index_t head;
    index_t tail;
  } ring_t;

  typedef enum logic [7:0] {
    Accepted   = 0,
    NoQueue    = 1,
    OutOfRange = 2,
    Overrun    = 3
  } verdict_e;

  // A doorbell that changed nothing, with its queue as it stood.
  typedef struct packed {
    verdict_e  verdict;
    index_t    last;
    index_t    head;
    index_t    tail;
    doorbell_t doorbell;
  } refusal_t;

  // A DMA read. Its data comes back an entry a beat, in order, under the same tag.
  typedef struct packed {
    tag_t        tag;
    logic [15:0] bytes;
    address_t    address;
  } read_t;

  typedef struct packed {
    logic [7:0] failed;  // The same on all beats of a read.
    logic [7:0] last;
    tag_t       tag;
    sq_entry_t  entry;
  } fetched_t;

  typedef struct packed {
    logic [15:0] qid;
    sq_entry_t   entry;
  } command_t;

  // The controller has finished a command.
  typedef struct packed {
    logic [15:0] status;
    logic [15:0] cid;
    logic [15:0] qid;
    logic [31:0] dw0;
  } done_t;

  typedef struct packed {
    logic [14:0] status;
    logic        phase;
    logic [15:0] cid;
    logic [15:0] sqid;
    index_t      sqhd;
    logic [31:0] dw1;
    logic [31:0] dw0;
  } cq_entry_t;

  // A DMA write of one completion.
  typedef struct packed {
    address_t  address;
    cq_entry_t entry;
  } post_t;

  typedef struct packed {
    logic [7:0]  unreadable;  // A fetch from the submission queue failed.
    logic [7:0]  deleted;     // Its deletion has ended.
    logic [15:0] qid;
  } notice_t;

  typedef struct packed {
    tag_t        tag;  // Below NumWalks, and of no other walk under way.
    logic [31:0] bytes;
    address_t    prp2;
    address_t    prp1;
  } walk_t;

  typedef struct packed {
    logic [7:0] failed;
    logic [7:0] last;
    tag_t       tag;
    address_t   entry;
  } list_entry_t;

  typedef enum logic [7:0] {
    PageMore       = 0,
    PageLast       = 1,
    PageMisaligned = 2,  // This and the next end a walk without a page.
    PageUnreadable = 3
  } outcome_e;

  typedef struct packed {
    outcome_e    outcome;
    tag_t        tag;
    logic [15:0] bytes;
    address_t    address;
  } page_t;

  // The rest is used only inside the engine.

  typedef logic [$clog2(NumQueues)-1:0] queue_t;

  // A change to one queue.
  typedef struct packed {
    action_e   action;
    priority_e qprio;
    queue_t    qid;
    queue_t    cq;
    index_t    value;  // A doorbell's, or a new queue's last index.
    address_t  base;
  } control_t;

  function automatic logic [31:0] least(logic [31:0] a, logic [31:0] b);
    return a < b ? a : b;
  endfunction

  function automatic logic [31:0] to_page_end(logic [11:0] offset);
    return PageBytes - 32'(offset);
  endfunction

  function automatic index_t step(index_t index, index_t last);
    return index == last ? '0 : index + 1'b1;
  endfunction

  function automatic index_t distance(index_t from, index_t to, index_t last);
    return to - from + (to < from ? last + 1'b1 : '0);
  endfunction

  function automatic ring_t new_ring(index_t last);
    return '{live: 1'b1, last: last, head: '0, tail: '0};
  endfunction

endpackage
