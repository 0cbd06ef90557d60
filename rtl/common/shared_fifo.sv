// Many first-in, first-out lists in one memory. Each cycle may push to one list and pop from one.
module shared_fifo #(
  parameter type         data_t   = logic,
  parameter int unsigned NumLists = 2,
  parameter int unsigned Depth    = 2,  // Of all lists together.

  localparam type list_t  = logic [$clog2(NumLists)-1:0],
  localparam type count_t = logic [$clog2(Depth):0]
) (
  input  logic                clk_i,
  input  logic                rst_ni,

  input  logic                push_i,
  input  list_t               push_list_i,
  input  data_t               push_data_i,
  output logic                room_o,

  input  list_t               list_i,  // The list that front_o shows and pop_i shortens.
  output data_t               front_o,
  input  logic                pop_i,
  output logic [NumLists-1:0] filled_o
);

  typedef logic [$clog2(Depth)-1:0] cell_t;

  data_t data_q [Depth];
  cell_t next_q [Depth];
  cell_t first_q[NumLists];
  cell_t last_q [NumLists];

  // Cells that were given back form a stack. Those from fresh_q up were never used, so no memory
  // needs a reset.
  cell_t  spare_q[Depth];
  count_t spares_q, fresh_q;

  assign front_o = data_q[first_q[list_i]];
  assign room_o  = spares_q != '0 || fresh_q != count_t'(Depth);

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      filled_o <= '0;
      spares_q <= '0;
      fresh_q  <= '0;
    end else if (push_i || pop_i) begin
      automatic cell_t place   = first_q[list_i];
      automatic logic  emptied = pop_i && place == last_q[list_i];

      if (pop_i) begin
        first_q[list_i]  <= next_q[place];
        filled_o[list_i] <= !emptied;
      end

      // A push takes the cell that a pop frees in the same cycle.
      if (!push_i) begin
        spare_q[cell_t'(spares_q)] <= place;
        spares_q <= spares_q + 1'b1;
      end else if (!pop_i && spares_q != '0) begin
        place = spare_q[cell_t'(spares_q - 1'b1)];
        spares_q <= spares_q - 1'b1;
      end else if (!pop_i) begin
        place = cell_t'(fresh_q);
        fresh_q <= fresh_q + 1'b1;
      end

      if (push_i) begin
        data_q[place]         <= push_data_i;
        last_q[push_list_i]   <= place;
        filled_o[push_list_i] <= 1'b1;
        if (!filled_o[push_list_i] || (emptied && list_i == push_list_i)) begin
          first_q[push_list_i] <= place;
        end else begin
          next_q[last_q[push_list_i]] <= place;
        end
      end
    end
  end

`ifndef SYNTHESIS
  always @(posedge clk_i) if (rst_ni) begin
    no_push_when_full: assert (push_i -> room_o);
    no_pop_when_empty: assert (pop_i -> filled_o[list_i]);
  end
`endif

endmodule
