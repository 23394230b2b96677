// How the engine drives a drafter that was compiled with its model (`CompileOptions::drafter`).
//
// t[p] is the token at position p, and h[p] the row of `HiddenBuffer` that the main entry gave out
// for it, in any mode. The anchor t[n] is the newest token: the model has run positions below n.
// Every drafter row has the sequence's slot and `first` as usual. `pending` is unused: its state is
// caches only, and it writes nothing of the model's, so a rejected draft needs no undoing: the same
// positions are written again.
//
//   style     entry    row at position   token           input row    end        gives draft
//   Chained   context  p                 t[p + 1]        h[p]         p + 1
//             draft    p <= n - 1        t[p + 1]        h[p]         p + 1      1, at n - 1
//             draft    n - 1 + j         draft j         last output  n + j      j + 1
//   Block     context  p <= n - 1        any             h[p]         p + 1
//             draft    n                 t[n]            none         n + k + 1
//                      n + j, j = 1..k   the mask token  none         n + k + 1  j
//   Borrowed  draft    n                 t[n]            h[n - 1]     n          1
//             draft    n                 draft j         last output  n          j + 1
//
// Chained and Block drafters must have been shown every verified position once, the prompt's too,
// before they draft. A Chained one learns them from either entry, so one `draft` step over a
// round's accepted rows both catches up and gives draft 1. The row that gives draft j has the
// `Draw` of position n + j - 1.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace mlxcel {

enum class DraftStyle : int64_t {
  Chained = 1, // A token a step, with a cache of its own.
  Block,       // All drafts in one step, whose rows see each other.
  Borrowed,    // A token a step, from the model's own caches. It has no context entry.
};

/// Decode programs. Each row's token is drawn from its logits, which replace `LogitsBuffer`, or
/// from `DraftScoresBuffer` if the drafter chooses among only some tokens.
constexpr const char *DraftEntry = "draft";
/// The same with a cheaper head, if the drafter has one. It knows the tokens below
/// `DraftCutProperty`, and those that are among the sequence's `kernels::RecentTokens`.
constexpr const char *CutDraftEntry = "cut_draft";
/// A prefill program that only fills the drafter's caches.
constexpr const char *DraftContextEntry = "draft_context";

// Exchange buffers of equal `rowBytes`. Row r of a buffer belongs to row r of a program, and the
// engine moves rows between them with `Executor::copy`.
constexpr const char *HiddenBuffer = "hidden";            // From the main entry.
constexpr const char *DraftInputBuffer = "draft_input";   // To either drafter entry.
constexpr const char *DraftOutputBuffer = "draft_output"; // From `DraftEntry`, but not a Block's.

/// From a `DraftEntry` that has candidates: the score of each.
constexpr const char *DraftScoresBuffer = "draft_scores";
/// From a `DraftEntry`: a `kernels::Proposal` for each row. Those of 0.1.0 have none, and are
/// greedy.
constexpr const char *DraftProposalsBuffer = "draft_proposals";

/// The values of `CompileOptions::drafter`. Plans and IR hold their places, so add only at the end.
constexpr std::array<std::string_view, 3> DraftKinds = {"mtp", "dflash", "eagle3"};

// In `Plan::properties`. A plan without the first has no drafter.
constexpr const char *DraftStyleProperty = "draft_style";
constexpr const char *DraftKindProperty = "draft_kind";       // Absent in 0.1.0.
constexpr const char *DraftLimitProperty = "draft_limit";     // Block: the largest k it knows.
constexpr const char *DraftMaskProperty = "draft_mask_token"; // Block.
constexpr const char *DraftCutProperty = "draft_cut";

} // namespace mlxcel
