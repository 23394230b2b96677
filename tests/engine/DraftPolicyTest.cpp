#include "runtime/engine/drafting/DraftPolicy.h"
#include "tests/engine/Promises.h"

#include <bit>

namespace mlxcel::engine {
namespace {

using Share = DraftPolicy::Share;

/// The right token is always 0.
using Guesser = std::function<Guess(Sequence, int depth, std::mt19937 &)>;

/// Runs the policy on a simulated clock. `costOf` gives a step's plain steps by its drafts. Gives
/// the speed over plain decode's.
double simulate(DraftPolicy &policy, int tokensEach, int batch, const Guesser &guesser,
                const std::function<double(int)> &costOf, double depthCost = 0) {
  std::mt19937 random(1);
  double seconds = 0;
  int made = 0;
  while (made < batch * tokensEach) {
    std::vector<Share> shares(batch);
    for (int index = 0; index < batch; ++index)
      shares[index].sequence = index;
    policy.chooseDepths(shares);
    const int depth = std::ranges::max(shares, {}, &Share::depth).depth;
    std::vector<Guess> guesses;
    guesses.reserve(batch);
    for (const Share &share : shares)
      guesses.push_back(guesser(share.sequence, share.depth, random));
    const std::vector<DraftTree> trees = policy.chooseDrafts(shares, guesses);

    int drafts = 0;
    for (Share &share : shares) {
      const DraftRows rows = trees[share.sequence].rows(0, share.drafts);
      const Tokens right(
          agreedPath({.tokens = rows.tokens, .parents = rows.parents}, Tokens(rows.tokens.size()))
              .size());
      share.accepted = int(right.size()) - 1;
      if (depth)
        policy.learn(share, guesses[share.sequence], right);
      drafts += share.drafts;
      made += 1 + share.accepted;
    }
    EXPECT_LE(batch + drafts, kernels::MaxStepRows);
    const double measured = costOf(drafts) * (random() % 20 ? 1 + double(random() % 50) / 1000 : 3);
    drafts ? policy.recordRound(shares, {measured, depthCost * depth, depth})
           : policy.recordPlainStep(batch, measured);
    seconds += costOf(drafts) + depthCost * depth;
  }
  return made / seconds / batch;
}

/// With chains, and a sequence for each acceptance.
double simulate(DraftPolicy &policy, int tokensEach, const std::vector<double> &acceptances,
                const std::function<double(int)> &costOf) {
  const auto chain = [&](Sequence sequence, int depth, std::mt19937 &random) {
    Tokens tokens(depth);
    for (int32_t &token : tokens)
      token = double(random() % 1000) >= acceptances[sequence] * 1000;
    Guess guess;
    guess.addChain(tokens);
    return guess;
  };
  return simulate(policy, tokensEach, int(acceptances.size()), chain, costOf);
}

double simulate(DraftPolicy &policy, int tokens, double acceptance, double rowCost) {
  return simulate(policy, tokens, {acceptance}, [&](int drafts) { return 1 + rowCost * drafts; });
}

/// As on a GPU, where a step is padded to a power of two, and 16 rows cost twice what one does.
auto paddedCost(int batch) {
  const auto time = [](unsigned rows) { return 14.0 + std::bit_ceil(rows); };
  return [=](int drafts) { return time(batch + drafts) / time(batch); };
}

TEST(DraftPolicy, ComesCloseToTheBestFixedLength) {
  for (const double rowCost : {0.03, 0.1, 0.25, 0.6})
    for (const double acceptance : {0.0, 0.2, 0.5, 0.8, 1.0}) {
      double best = 1, tokens = 1;
      for (int drafts = 1; drafts <= 7; ++drafts) {
        tokens = 1 + acceptance * tokens;
        best = std::max(best, tokens / (1 + rowCost * drafts));
      }
      DraftPolicy policy({});
      const double speed = simulate(policy, 2000, acceptance, rowCost);
      EXPECT_GT(speed, std::max(0.98, 0.88 * best)) << rowCost << " " << acceptance;
    }
}

TEST(DraftPolicy, LosesLittleToAWrongDrafterAndTriesAgainLater) {
  DraftPolicy policy({});
  EXPECT_GT(simulate(policy, 128, 0, 0.3), 0.95);
  EXPECT_GT(simulate(policy, 2000, 0, 0.3), 0.99);
  simulate(policy, 300, 1, 0.3);
  EXPECT_GT(simulate(policy, 300, 1, 0.3), 2.3);
}

TEST(DraftPolicy, GivesABatchsRowsToTheSequencesThatUseThem) {
  DraftPolicy policy({});
  // At best the first has 4 drafts in a step of 8 rows: twice the tokens, in 22 / 18 of the time.
  EXPECT_GT(simulate(policy, 2000, {1, 0, 0, 0}, paddedCost(4)), 0.9 * 2 * 18 / 22);
}

TEST(DraftPolicy, ComesCloseToTheBestEvenShares) {
  for (const int batch : {2, 4, 7, 16, 31})
    for (const double acceptance : {0.3, 0.7, 0.9}) {
      double best = 1, tokens = 1;
      for (int drafts = 1; drafts <= 7 && batch * (1 + drafts) <= kernels::MaxStepRows; ++drafts) {
        tokens = 1 + acceptance * tokens;
        best = std::max(best, tokens / paddedCost(batch)(batch * drafts));
      }
      DraftPolicy policy({});
      EXPECT_GT(simulate(policy, 2000, std::vector(batch, acceptance), paddedCost(batch)),
                std::max(0.98, 0.88 * best))
          << batch << " " << acceptance;
    }
}

TEST(DraftPolicy, LosesUnderThreePerCentToAWrongDrafterAtAnyBatchSize) {
  for (int batch = 1; batch < kernels::MaxStepRows; ++batch) {
    DraftPolicy policy({});
    EXPECT_GT(simulate(policy, 256, std::vector(batch, 0.0), paddedCost(batch)), 0.97) << batch;
  }
}

/// Sure of two tokens in three. Of the others its draw is right half the time, and its runner-up
/// most of the rest.
Guess wellCalibrated(Sequence, int depth, std::mt19937 &random) {
  Proposals proposals;
  while (std::ssize(proposals) < depth) {
    const bool isSure = random() % 3;
    const auto fate = isSure ? 0 : random() % 10;
    proposals.push_back({{fate < 5 ? 0.0F : 1.0F, fate >= 5 && fate < 9 ? 0.0F : 2.0F, 3, 4},
                         {0, isSure ? -6.0F : -0.2F, -8, -8}});
  }
  return Guess::of(proposals, Guess::Branches::Leaves);
}

TEST(DraftPolicy, BranchesWhereTheDrafterIsUnsureAndRowsAreCheap) {
  const auto speed = [](double rowCost, bool branches) {
    DraftPolicy policy({.drafts = 15, .depth = 15});
    const auto guesser = [&](Sequence sequence, int depth, std::mt19937 &random) {
      Guess guess = wellCalibrated(sequence, depth, random);
      for (Guess::Node &node : guess.nodes)
        node.token = branches || node.source == Guess::Source::Main ? node.token : -1;
      return guess;
    };
    return simulate(
        policy, 6000, 1, guesser, [&](int drafts) { return 1 + rowCost * drafts; }, 0.05);
  };
  EXPECT_GT(speed(0.01, true), 1.03 * speed(0.01, false));
  EXPECT_GT(speed(0.4, true), 0.98 * speed(0.4, false));
}

TEST(DraftTree, MergesACopyWithTheDraftersChainAndPutsTheLikeliestPathFirst) {
  const kernels::Proposal first{{1, 2, -1, -1}, {0, -1}}, second{{3, 4, -1, -1}, {0, -2}};
  Guess guess = Guess::of(std::array{first, second}, Guess::Branches::Leaves);
  guess.addChain(Tokens{2, 5, 99, 6}, Guess::Source::StrongCopy, 0.9F);
  DraftTree tree(guess, 50, [](const Guess::Node &node) { return node.confidence; });
  EXPECT_EQ(tree.rows(7, tree.size()).tokens, (Tokens{7, 2, 5, 1, 3, 4}));
  EXPECT_EQ(tree.rows(7, tree.size()).parents, (Tokens{-1, 0, 1, 0, 3, 3}));
  EXPECT_EQ(tree.rows(7, 3).tokens, (Tokens{7, 2, 5, 1}));
  tree.preferMainChain();
  EXPECT_EQ(tree.rows(7, 3).tokens, (Tokens{7, 1, 3, 2}));

  const Guess lattice = Guess::of(std::array{first, second}, Guess::Branches::Lattice);
  const DraftTree whole(lattice, 50, [](const Guess::Node &node) { return node.confidence; });
  EXPECT_EQ(whole.rows(7, whole.size()).tokens, (Tokens{7, 1, 3, 4, 2, 3, 4}));
}

} // namespace
} // namespace mlxcel::engine
