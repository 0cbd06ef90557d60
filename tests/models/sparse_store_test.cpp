#include "models/media/sparse_store.hpp"

#include <gtest/gtest.h>

#include "sim/checks/pattern_recipe.hpp"

namespace peerlane::models {
namespace {

TEST(SparseStore, HoldsWhatAnArrayWould) {
  constexpr std::uint64_t kSectors = 96;
  const auto recipe = std::make_shared<sim::PatternRecipe>(3);
  Random random(1);
  SparseStore store(recipe);
  std::vector<std::byte> expected(kSectors * 512);
  recipe->make(0, 0, expected);
  for (std::uint64_t step = 1; step < 600; ++step) {
    const std::uint64_t first = random.below(kSectors);
    const std::span part = std::span(expected).subspan(
        first * 512, (1 + random.below(std::min<std::uint64_t>(kSectors - first, 30))) * 512);
    if (step % 3 == 0) {
      std::memset(part.data(), 0, part.size());
      store.zero(first * 512, part.size());
    } else {
      recipe->make(first * 512, step, part);
      // One byte that the recipe would not give must survive.
      if (step % 3 == 1) part[random.below(part.size())] ^= std::byte{1};
      store.write(first * 512, part);
    }
    std::vector<std::byte> held(expected.size());
    store.read(0, held);
    ASSERT_EQ(std::memcmp(held.data(), expected.data(), held.size()), 0) << step;
  }
  SparseStore direct(recipe);
  direct.write(0, expected);
  EXPECT_EQ(direct.digest(), store.digest());
  expected[777] ^= std::byte{1};
  direct.write(0, expected);
  EXPECT_NE(direct.digest(), store.digest());
}

TEST(SparseStore, KeepsOnlyWhatItCannotRegenerate) {
  const auto recipe = std::make_shared<sim::PatternRecipe>(0);
  SparseStore store(recipe);
  std::vector<std::byte> data(kMiB);
  recipe->make(kGiB, 7, data);
  data[5000] ^= std::byte{1};
  store.write(kGiB, data);
  EXPECT_EQ(store.literal_bytes(), 512);
  store.zero(0, 30'000 * kGiB);
  EXPECT_EQ(store.literal_bytes(), 0);
}

}  // namespace
}  // namespace peerlane::models
