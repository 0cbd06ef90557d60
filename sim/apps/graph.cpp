#include "sim/apps/graph.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "drivers/errors.hpp"
#include "drivers/gpu/arithmetic.hpp"
#include "sim/backends/memory_budget.hpp"
#include "traces/fields.hpp"
#include "traces/input.hpp"
#include "traces/text.hpp"
#include "traces/trace.hpp"

namespace peerlane::apps {
namespace {

constexpr std::uint64_t kMostVertices = std::uint64_t{1} << 31;

/// Fills in the rows. `ends` has two vertices for each edge. Self-loops are left out.
template <class Vertex>
void connect(Graph& graph, const std::vector<Vertex>& ends, bool both_ways) {
  const auto for_each_arc = [&](auto use) {
    for (std::size_t i = 0; i < ends.size(); i += 2) {
      if (ends[i] == ends[i + 1]) continue;
      use(ends[i], ends[i + 1]);
      if (both_ways) use(ends[i + 1], ends[i]);
    }
  };
  graph.edges = ends.size() / 2;
  graph.first_vertex = ends.empty() ? 0 : ends.front();
  graph.offsets.assign(graph.ids.size() + 1, 0);
  for_each_arc([&](Vertex from, Vertex) { ++graph.offsets[from]; });
  std::partial_sum(graph.offsets.begin(), graph.offsets.end(), graph.offsets.begin());
  graph.targets.resize(graph.offsets.back());
  for_each_arc([&](Vertex from, Vertex to) { graph.targets[--graph.offsets[from]] = to; });
}

/// Files often list an undirected edge both ways.
void drop_repeats(Graph& graph) {
  auto kept = graph.targets.begin();
  for (std::uint32_t vertex = 0; vertex < graph.vertices(); ++vertex) {
    const auto first = graph.targets.begin() + static_cast<std::ptrdiff_t>(graph.offsets[vertex]);
    const auto end = first + static_cast<std::ptrdiff_t>(graph.neighbours(vertex).size());
    std::sort(first, end);
    graph.offsets[vertex] = kept - graph.targets.begin();
    std::for_each(first, std::unique(first, end), [&](std::uint32_t target) { *kept++ = target; });
  }
  graph.targets.erase(kept, graph.targets.end());
  graph.offsets.back() = graph.targets.size();
}

/// Replaces each id by its rank, and returns the distinct ids in order.
std::vector<std::uint64_t> rank_ids(std::vector<std::uint64_t>& ends) {
  std::vector<std::uint64_t> ids;
  if (const std::uint64_t top = *std::max_element(ends.begin(), ends.end()); top < ends.size()) {
    // Ids this dense need no sorting.
    std::vector<std::uint32_t> ranks(top + 1);
    for (const std::uint64_t id : ends) ranks[id] = 1;
    for (std::uint64_t id = 0; id <= top; ++id) {
      if (std::exchange(ranks[id], ids.size()) != 0) ids.push_back(id);
    }
    for (std::uint64_t& end : ends) end = ranks[end];
    return ids;
  }
  ids = ends;
  std::sort(ids.begin(), ids.end());
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  for (std::uint64_t& end : ends) end = std::lower_bound(ids.begin(), ids.end(), end) - ids.begin();
  return ids;
}

/// The rows of a graph file that are neither empty nor comments.
class GraphRows {
 public:
  explicit GraphRows(traces::Input& input) : input_(input) {}

  /// Until `keep_separator`, each row is split at whatever follows its first value.
  bool next() {
    while (const std::optional<std::string_view> line = input_.next_line()) {
      const std::size_t start = line->find_first_not_of(" \t\",;|");
      if (start == std::string_view::npos) continue;
      const std::string_view text = line->substr(start);
      if (is_comment(text)) continue;
      if (!settled_) fields_.emplace(separator_in(text, line->substr(0, start)));
      fields_->split(traces::trim(line->substr(0, line->find('#'))));
      return true;
    }
    return false;
  }
  void keep_separator() { settled_ = true; }

  [[nodiscard]] std::string_view field(std::size_t index) const { return (*fields_)[index]; }
  /// The first column that has one of these names.
  [[nodiscard]] std::optional<std::size_t> column(std::initializer_list<const char*> names) const {
    for (std::size_t i = 0; i < fields_->size(); ++i) {
      for (const char* name : names) {
        if (traces::is_word(field(i), name)) return i;
      }
    }
    return std::nullopt;
  }
  [[nodiscard]] std::uint64_t whole(std::size_t index, std::string_view what) const {
    if (field(index).empty()) input_.fail(fmt::format("the {} is missing", what));
    return input_.whole(what, field(index));
  }

 private:
  /// A spreadsheet's error in place of an id is no comment.
  static bool is_comment(std::string_view text) {
    for (const char* error : {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!"}) {
      if (text.starts_with(error)) return false;
    }
    return text[0] == '#' || text[0] == '%' || text.starts_with("//");
  }

  /// `before` holds the empty cells that lead up to `text`.
  static char separator_in(std::string_view text, std::string_view before) {
    constexpr std::string_view kSeparators = ",;|";
    if (const std::size_t at = before.find_first_of(kSeparators); at != std::string_view::npos)
      return before[at];
    const std::size_t after = text.find_first_not_of(" \t\"", text.find_first_of(" \t\",;|"));
    return after < text.size() && kSeparators.find(text[after]) != std::string_view::npos
               ? text[after]
               : ' ';
  }

  traces::Input& input_;
  std::optional<traces::Fields> fields_;
  bool settled_ = false;
};

void read_edge_list(traces::Input& input, bool directed, Graph& graph) {
  constexpr std::uint64_t kMostTitles = 8;
  const auto has_number = [](std::string_view field) {
    return !field.empty() && (traces::is_digit(field[0]) || field[0] == '-');
  };
  std::vector<std::uint64_t> ends;
  std::pair<std::size_t, std::size_t> columns{0, 1};
  for (GraphRows rows(input); rows.next();) {
    if (ends.empty() && graph.notes.size() < kMostTitles && !has_number(rows.field(0)) &&
        !has_number(rows.field(1))) {
      const auto from = rows.column({"source", "src", "from", "source_id", "src_id", "fromnodeid"});
      const auto to = rows.column(
          {"target", "dst", "to", "dest", "destination", "target_id", "dst_id", "tonodeid"});
      if (from && to) {
        columns = {*from, *to};
      } else {
        graph.notes.push_back(input.place() + " was passed over as a title or a header.");
      }
      continue;
    }
    rows.keep_separator();
    ends.push_back(rows.whole(columns.first, "source vertex"));
    ends.push_back(rows.whole(columns.second, "target vertex"));
  }
  if (ends.empty()) {
    throw traces::TraceError(
        input.name() + " has no edge; expected lines of two whole numbers, the vertices' ids");
  }
  graph.ids = rank_ids(ends);
  if (graph.ids.size() > kMostVertices)
    throw traces::TraceError(fmt::format("{} has over {} vertices", input.name(), kMostVertices));
  connect(graph, ends, !directed);
}

/// Reads up to the banner, and returns whether the file lists only one triangle.
bool read_banner(traces::Input& input) {
  std::string banner;
  while (banner.find("%matrixmarket") == std::string::npos)
    banner = traces::lower_case(input.next_line().value());
  std::replace_if(
      banner.begin(), banner.end(), [](char c) { return c == ',' || c == ';' || c == '"'; }, ' ');
  std::string_view words = banner;
  traces::take_word(words);
  const auto take = [&](const char* what, std::initializer_list<std::string_view> choices,
                        const char* expected) {
    const std::string_view word = traces::take_word(words);
    if (std::find(choices.begin(), choices.end(), word) == choices.end())
      input.fail(what, word, expected);
    return word;
  };
  take("object", {"matrix"}, "matrix");
  take("format", {"coordinate"}, "coordinate, since a graph is a sparse matrix");
  take("field", {"pattern", "real", "double", "integer", "complex"},
       "pattern, real, integer or complex");
  return take("symmetry", {"general", "symmetric", "skew-symmetric", "hermitian"},
              "general, symmetric, skew-symmetric or hermitian") != "general";
}

void read_matrix(traces::Input& input, bool directed, Graph& graph) {
  const bool symmetric = read_banner(input);
  GraphRows rows(input);
  if (!rows.next()) input.fail("the file ends before the numbers of rows, columns and entries");
  const std::uint64_t size = rows.whole(0, "number of rows");
  if (size == 0 || size > kMostVertices)
    input.fail("number of rows", rows.field(0), fmt::format("1 to {}", kMostVertices));
  if (rows.whole(1, "number of columns") != size)
    input.fail("number of columns", rows.field(1),
               fmt::format("{}, since a graph's matrix is square", size));
  const std::uint64_t entries = rows.whole(2, "number of entries");
  std::vector<std::uint32_t> ends;
  while (rows.next()) {
    if (ends.size() / 2 == entries)
      input.fail(fmt::format("there are more entries than the {} that the file declares", entries));
    for (const std::size_t column : {0, 1}) {
      const char* what = column == 0 ? "row" : "column";
      const std::uint64_t index = rows.whole(column, what);
      if (index == 0 || index > size)
        input.fail(what, rows.field(column), fmt::format("1 to {}", size));
      ends.push_back(index - 1);
    }
  }
  if (ends.size() / 2 != entries) {
    input.fail(fmt::format("the file ends after {} of the {} entries that it declares",
                           ends.size() / 2, entries));
  }
  graph.ids.resize(size);
  std::iota(graph.ids.begin(), graph.ids.end(), 1);
  connect(graph, ends, symmetric || !directed);
}

}  // namespace

std::uint32_t Graph::vertex_of(std::uint64_t id) const {
  const auto found = std::lower_bound(ids.begin(), ids.end(), id);
  if (found != ids.end() && *found == id) return found - ids.begin();
  throw InputError(fmt::format("{} has no vertex {}; its ids are from {} to {}, and {} is near",
                               name, id, ids.front(), ids.back(),
                               found == ids.end() ? ids.back() : *found));
}

Graph read_graph(const std::string& path, bool directed) {
  traces::Input input(path);
  Graph graph{.name = input.name()};
  const std::vector<std::string_view> lines = input.sample().lines;
  const bool matrix = std::any_of(lines.begin(), lines.end(), [](std::string_view line) {
    return !line.starts_with('#') && !line.starts_with("% ") &&
           traces::lower_case(line).find("%matrixmarket") != std::string::npos;
  });
  (matrix ? read_matrix : read_edge_list)(input, directed, graph);
  drop_repeats(graph);
  return graph;
}

Graph generate_graph(std::uint64_t edges, std::uint64_t seed, bool directed) {
  if (edges == 0 || edges / 16 > kMostVertices)
    throw InputError(fmt::format("a graph of {} edges cannot be generated; expected 1 to {}", edges,
                                 16 * kMostVertices));
  // Both ends of each edge, and at least one of them again in the lists of neighbours.
  sim::require_memory(static_cast<double>(edges) * (directed ? 3 : 4) * sizeof(std::uint32_t),
                      "the graph", "generate fewer edges");
  const unsigned scale = std::bit_width(greater<std::uint64_t>(edges / 16, 2)) - 1;
  const std::uint64_t mask = (std::uint64_t{1} << scale) - 1;
  // Spreads the hubs, which would otherwise be the first vertices.
  const auto scramble = [&](std::uint64_t vertex) {
    vertex = (vertex + seed) * kGolden & mask;
    return static_cast<std::uint32_t>((vertex ^ vertex >> (scale / 2 + 1)) * kGolden & mask);
  };
  Random random(seed);
  std::vector<std::uint32_t> ends(2 * edges);
  for (std::uint64_t edge = 0; edge < edges; ++edge) {
    std::uint64_t from = 0;
    std::uint64_t to = 0;
    for (std::uint64_t bit = 0, draws = 0; bit < scale; ++bit, draws >>= 8) {
      if (bit % 8 == 0) draws = random.next();
      // The quadrants get 57, 19, 19 and 5 percent.
      const std::uint64_t draw = draws & 0xff;
      const auto above = [draw](std::uint64_t bound) { return (bound - 1 - draw) >> 63; };
      from = from << 1 | above(195);
      to = to << 1 | (above(146) ^ above(195) ^ above(243));
    }
    ends[2 * edge] = scramble(from);
    ends[2 * edge + 1] = scramble(to);
  }
  Graph graph{.name = "a generated graph", .ids = std::vector<std::uint64_t>(mask + 1)};
  std::iota(graph.ids.begin(), graph.ids.end(), 0);
  connect(graph, ends, !directed);
  return graph;
}

}  // namespace peerlane::apps
