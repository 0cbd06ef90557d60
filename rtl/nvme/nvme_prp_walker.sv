// Turns a command's PRP entries into its pages, reading and following lists as needed.
//
// Walks with different tags overlap. Each gives its pages in order, and ends with one page_t whose
// outcome is not PageMore.
module nvme_prp_walker
  import nvme_pkg::*;
(
  input  logic        clk_i,
  input  logic        rst_ni,
  output logic        busy_o,

  input  logic        walk_valid_i,
  output logic        walk_ready_o,
  input  walk_t       walk_i,

  output logic        list_read_valid_o,
  input  logic        list_read_ready_i,
  output read_t       list_read_o,

  input  logic        list_valid_i,
  output logic        list_ready_o,
  input  list_entry_t list_i,

  output logic        page_valid_o,
  input  logic        page_ready_i,
  output page_t       page_o
);

  localparam int unsigned TagBits = $clog2(NumWalks);

  // A walk that waits for a list.
  typedef struct packed {
    logic [31:0] left;        // Bytes whose pages are still unknown.
    logic        misaligned;  // So was an earlier entry of the list.
  } progress_t;

  progress_t progress_q[NumWalks];
  progress_t progress_d;
  logic      progress_write;

  // The page that PRP2 names directly, which leaves a cycle after that of PRP1.
  logic  second_valid_d, second_valid_q;
  page_t second_d, second_q;

  logic  page_push, page_room, read_push, read_room;
  page_t page;
  read_t read;

  // The entries for `left` bytes, but no more than the rest of the list's own page holds.
  function automatic read_t list_read(address_t list, logic [31:0] left, tag_t tag);
    automatic logic [31:0] wanted = (left + PageBytes - 1) / PageBytes * 8;
    return '{tag: tag, address: list, bytes: 16'(least(wanted, to_page_end(list[11:0])))};
  endfunction

  assign busy_o       = second_valid_q && page_room;
  assign list_ready_o = !second_valid_q && page_room && read_room;
  assign walk_ready_o = list_ready_o && !list_valid_i;

  always_comb begin
    second_valid_d = second_valid_q && !page_room;
    second_d       = second_q;
    progress_d     = '0;
    progress_write = 1'b0;
    page           = second_q;
    page_push      = busy_o;
    read           = '0;
    read_push      = 1'b0;

    if (list_valid_i && list_ready_o) begin
      progress_d     = progress_q[list_i.tag[TagBits-1:0]];
      progress_write = 1'b1;
      progress_d.misaligned |= list_i.entry[11:0] != '0;
      page = '{
        outcome: PageMore,
        tag:     list_i.tag,
        bytes:   16'(least(progress_d.left, PageBytes)),
        address: list_i.entry
      };
      if (list_i.failed != '0 || progress_d.misaligned) begin
        // The walk ends with the read, so that its tag is free for another.
        page_push    = list_i.last != '0;
        page.outcome = list_i.failed != '0 ? PageUnreadable : PageMisaligned;
      end else if (list_i.last != '0 && progress_d.left > PageBytes) begin
        // The last entry of a page that cannot hold the rest points to the next list.
        read      = list_read(list_i.entry, progress_d.left, list_i.tag);
        read_push = 1'b1;
      end else begin
        page_push = 1'b1;
        progress_d.left -= 32'(page.bytes);
        if (list_i.last != '0) page.outcome = PageLast;
      end
    end else if (walk_valid_i && walk_ready_o) begin
      page = '{
        outcome: PageMore,
        tag:     walk_i.tag,
        bytes:   16'(least(walk_i.bytes, to_page_end(walk_i.prp1[11:0]))),
        address: walk_i.prp1
      };
      page_push       = 1'b1;
      progress_d.left = walk_i.bytes - 32'(page.bytes);
      if (walk_i.prp1[1:0] != '0) begin
        page.outcome = PageMisaligned;
      end else if (progress_d.left == '0) begin
        page.outcome = PageLast;
      end else if (progress_d.left > PageBytes ? walk_i.prp2[2:0] != '0
                                               : walk_i.prp2[11:0] != '0) begin
        page.outcome = PageMisaligned;
      end else if (progress_d.left > PageBytes) begin
        read           = list_read(walk_i.prp2, progress_d.left, walk_i.tag);
        read_push      = 1'b1;
        progress_write = 1'b1;
      end else begin
        second_valid_d = 1'b1;
        second_d = '{
          outcome: PageLast,
          tag:     walk_i.tag,
          bytes:   16'(progress_d.left),
          address: walk_i.prp2
        };
      end
    end
  end

  always_ff @(posedge clk_i) begin
    second_valid_q <= rst_ni && second_valid_d;
    second_q       <= second_d;
    if (progress_write) progress_q[page.tag[TagBits-1:0]] <= progress_d;
  end

  stream_register #(.data_t(page_t)) u_page (
    .clk_i, .rst_ni,
    .push_i(page_push), .room_o(page_room), .data_i(page),
    .valid_o(page_valid_o), .ready_i(page_ready_i), .data_o(page_o)
  );

  stream_register #(.data_t(read_t)) u_list_read (
    .clk_i, .rst_ni,
    .push_i(read_push), .room_o(read_room), .data_i(read),
    .valid_o(list_read_valid_o), .ready_i(list_read_ready_i), .data_o(list_read_o)
  );

`ifndef SYNTHESIS
  always @(posedge clk_i) if (rst_ni) begin
    a_walk_has_data_and_a_tag:
      assert (walk_valid_i -> walk_i.bytes != '0 && 32'(walk_i.tag) < NumWalks);
    a_list_read_stays_in_its_page:
      assert (read_push -> read.bytes != '0 && 32'(read.bytes) <= to_page_end(read.address[11:0]));
  end
`endif

endmodule
