#include "sim/apps/graph.hpp"

#include <gmock/gmock.h>

#include <set>

#include "drivers/gpu/arithmetic.hpp"
#include "sim/apps/serving_log.hpp"
#include "tests/support/files.hpp"
#include "traces/trace.hpp"

namespace peerlane::test {
namespace {

using Arcs = std::set<std::pair<std::uint64_t, std::uint64_t>>;

Arcs arcs_in(const std::string& text, bool directed = true) {
  const ScratchDir dir;
  const apps::Graph graph = apps::read_graph(dir.write("graph", text), directed);
  Arcs arcs;
  for (std::uint32_t vertex = 0; vertex < graph.vertices(); ++vertex) {
    for (const std::uint32_t other : graph.neighbours(vertex))
      EXPECT_TRUE(arcs.emplace(graph.ids[vertex], graph.ids[other]).second);
  }
  return arcs;
}

TEST(GraphFiles, OrdinaryFormsGiveTheSameEdges) {
  for (const char* text : {
           "1 2\n2 3\n",
           "# comment\r\n1\t2\r\n\r\n  2   3 # why\r\n3 3\r\n1 2",
           "\xEF\xBB\xBFsource,target,weight\n1,2,0.5\n,,\n2, 3,1\n",
           "My graph\n\"from\";\"to\"\n\"1\";\"2\"\n\"2\";\"3\"\n",
           ",weight,Target,Source\n0,7,2,1\n1,7,3,2\n",
           "% sym unweighted\n1 2 0,5\r2 3 1,5\r",
           "%%MatrixMarket matrix coordinate real general\n% c\n\n3 3 2\n1 2 -1e3\n2 3 0\n",
           "%%matrixmarket MATRIX Coordinate Pattern General\r\n4 4 3\r\n1 2\r\n2 3\r\n4 4\r\n",
       })
    EXPECT_EQ(arcs_in(text), (Arcs{{1, 2}, {2, 3}})) << text;
  const Arcs both{{1, 2}, {2, 1}};
  EXPECT_EQ(arcs_in("1 2\n2 1\n", false), both);
  EXPECT_EQ(arcs_in("%%MatrixMarket matrix coordinate pattern symmetric\n2 2 1\n2 1\n"), both);
}

TEST(GraphFiles, AnyIdsKeepTheirEdges) {
  for (std::uint64_t seed = 0; seed < 64; ++seed) {
    Random random(seed);
    const auto id = [&] { return seed % 2 == 0 ? random.below(20) : mix(random.below(20)); };
    std::string text;
    Arcs expected;
    for (std::uint64_t i = 0; i <= seed; ++i) {
      const std::pair arc{id(), id()};
      text += std::to_string(arc.first) + " " + std::to_string(arc.second) + "\n";
      if (arc.first != arc.second) expected.insert(arc);
    }
    EXPECT_EQ(arcs_in(text), expected) << text;
  }
}

TEST(GraphFiles, AMalformedOneGetsItsLineAndCause) {
  const std::string banner = "%%MatrixMarket matrix coordinate pattern general\n";
  for (const auto& refused : std::vector<std::pair<std::string, std::string>>{
           {"1 2\n3\n", "2: the target vertex is missing"},
           {"1 2\n\n3 x\n", "3: the target vertex is 'x'"},
           {",2\n3,4\n", "1: the source vertex is missing"},
           {"1,2\n#N/A,4\n", "2: the source vertex is missing"},
           {"-1 2\n", "1: the source vertex is '-1'"},
           {"1 2.5\n", "1: the target vertex is '2.5'"},
           {"1 2\na b\n", "2: the source vertex is 'a'"},
           {"1 99999999999999999999\n", "1: the target vertex"},
           {"# nothing\n", "has no edge"},
           {"%%MatrixMarket matrix array real general\n2 2\n", "1: the format is 'array'"},
           {banner, "the file ends before"},
           {banner + "2 3 1\n1 2\n", "2: the number of columns is '3'"},
           {banner + "2 2 1\n0 1\n", "3: the row is '0', expected 1 to 2"},
           {banner + "2 2 1\n1 3\n", "3: the column is '3'"},
           {banner + "2 2 2\n1 2\n", "ends after 1 of the 2 entries"},
           {banner + "2 2 1\n1 2\n2 1\n", "4: there are more entries"}}) {
    EXPECT_THAT([&] { arcs_in(refused.first); },
                testing::ThrowsMessage<traces::TraceError>(testing::HasSubstr(refused.second)));
  }
}

TEST(ServingLogs, AreSortedOrRefusedByLine) {
  const ScratchDir dir;
  const std::string first = "{\"timestamp\": 7.5, \"hash_ids\": [4, 5]}\r\n\n";
  const apps::ServingLog log =
      apps::read_serving_log(dir.write("log", first + R"({"hash_ids": [], "timestamp": 5})"));
  ASSERT_EQ(log.prompts.size(), 2);
  EXPECT_EQ(log.prompts[1].arrival.count(), 2'500'000);
  EXPECT_THAT(log.prompts[1].blocks, testing::ElementsAre(4, 5));
  for (const char* line : {R"({"timestamp": 1, "hash_ids": [1)", R"({"hash_ids": [1]})",
                           R"({"timestamp": 1, "hash_ids": [-1]})", R"({"timestamp": 1})"}) {
    EXPECT_THAT([&] { apps::read_serving_log(dir.write("log", first + line)); },
                testing::ThrowsMessage<traces::TraceError>(testing::HasSubstr("3: ")));
  }
}

}  // namespace
}  // namespace peerlane::test
