// The expert cache's choice of experts, on made-up routing of the 35B's shape.
#include "runtime/cuda/ExpertTable.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <random>
#include <set>

namespace mlxcel::cuda {
namespace {

constexpr int Experts = 256, Chosen = 8, Places = 98, StepsInFlight = 4;

class Layer {
public:
  explicit Layer(unsigned seed) : random(seed) {
    for (int place = 0; place < Places; ++place)
      table.admit({place, place});
  }

  /// An expert with a louder row in the router wins more often.
  void changeSubject(double skew) {
    for (double &gain : gains)
      gain = std::exp(skew * normal(random));
  }

  double hitRateOver(int tokens) {
    const ExpertLookups before = table.lookups();
    for (int token = 0; token < tokens; ++token)
      step();
    return double(table.lookups().hits - before.hits) / (tokens * Chosen);
  }

  int swaps = 0;

private:
  void step() {
    std::vector<double> scores(Experts);
    for (int expert = 0; expert < Experts; ++expert)
      scores[expert] = gains[expert] * normal(random);
    std::vector<int> missed(Experts);
    std::iota(missed.begin(), missed.end(), 0);
    std::ranges::partial_sort(missed, missed.begin() + Chosen, std::greater(),
                              [&](int expert) { return scores[expert]; });
    missed.resize(Chosen);
    for (int &id : missed)
      id = entries[id] < 0 ? id : -1 - id;
    table.count(missed);

    swaps += underWay.emplace_back(table.evict()).has_value();
    if (underWay.size() > StepsInFlight) {
      if (const std::optional<ExpertTable::Swap> arrived = underWay.front())
        table.admit(*arrived);
      underWay.pop_front();
    }
    expectEachPlaceHasOneExpert();
  }

  void expectEachPlaceHasOneExpert() const {
    std::vector<int> places;
    std::ranges::copy_if(entries, std::back_inserter(places), [](int place) { return place >= 0; });
    for (const std::optional<ExpertTable::Swap> &swap : underWay)
      if (swap)
        places.push_back(swap->place);
    ASSERT_EQ(places.size(), size_t{Places});
    ASSERT_EQ(std::set(places.begin(), places.end()).size(), size_t{Places});
  }

  std::mt19937 random;
  std::normal_distribution<double> normal;
  std::vector<double> gains = std::vector<double>(Experts);
  std::vector<int> entries = std::vector<int>(Experts);
  ExpertTable table{entries};
  std::deque<std::optional<ExpertTable::Swap>> underWay;
};

TEST(ExpertTable, FollowsAChangeOfSubjectWithin200Tokens) {
  constexpr int Layers = 20;
  double atOnce = 0, soon = 0, settled = 0;
  for (int seed = 0; seed < Layers; ++seed) {
    Layer layer(seed);
    layer.changeSubject(0.3);
    layer.hitRateOver(500);
    layer.changeSubject(0.3);
    atOnce += layer.hitRateOver(10) / Layers;
    layer.hitRateOver(160);
    soon += layer.hitRateOver(30) / Layers;
    layer.hitRateOver(300);
    settled += layer.hitRateOver(200) / Layers;
  }
  RecordProperty("hit_rates", testing::PrintToString(std::vector{atOnce, soon, settled}));
  EXPECT_LT(atOnce, 0.5);
  EXPECT_GT(settled, 0.75);
  EXPECT_GT(soon, 0.95 * settled);
}

TEST(ExpertTable, SwapsFewExpertsForEachMissWhenRoutingIsEven) {
  constexpr int Tokens = 2000;
  Layer layer(1);
  layer.changeSubject(0);
  const double misses = (1 - layer.hitRateOver(Tokens)) * Tokens * Chosen;
  EXPECT_LT(layer.swaps, 0.1 * misses);
}

} // namespace
} // namespace mlxcel::cuda
