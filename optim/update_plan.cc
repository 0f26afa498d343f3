#include "optim/update_plan.h"

#include <algorithm>
#include <functional>

namespace halyard {

namespace {

bool IsExcluded(const proto::Variable& variable, const std::string& pattern) {
  return variable.name().contains(pattern);
}

}  // namespace

absl::Status CheckExclusions(const proto::Optimizer& optimizer, const Layout& layout) {
  for (const std::string& pattern : optimizer.exclude_from_weight_decay()) {
    if (!optimizer.has_weight_decay()) return BadInput("optimizer.exclude_from_weight_decay: there is no weight_decay");
    if (std::ranges::none_of(layout.variables(), [&](const auto& variable) { return IsExcluded(variable, pattern); })) {
      return BadInput("optimizer.exclude_from_weight_decay: no variable's name contains \"", pattern,
                      "\"; they are named like ", layout.variables()[0].name());
    }
  }
  return absl::OkStatus();
}

int ScalesFor(const proto::Optimizer& optimizer, const Layout& layout) {
  return optimizer.has_clipnorm() || optimizer.has_global_clipnorm() ? layout.variables().size() : 0;
}

UpdatePlan::UpdatePlan(const proto::Optimizer& optimizer, const Layout& layout)
    : norm_(std::max(optimizer.clipnorm(), optimizer.global_clipnorm())),
      joint_(optimizer.has_global_clipnorm()),
      scales_(ScalesFor(optimizer, layout)) {
  for (int index = 0; index < layout.variables().size(); ++index) {
    const proto::Variable& variable = layout.variables()[index];
    const bool decays = std::ranges::none_of(optimizer.exclude_from_weight_decay(),
                                             [&](const std::string& pattern) { return IsExcluded(variable, pattern); });
    if (variable.has_table()) tables_.push_back({{}, index, !variable.frozen(), decays});
    // With the gap after it, which stays zero, so that pieces are whole vectors.
    const int64_t end = index + 1 < layout.variables().size() ? layout.range(index + 1).begin : layout.size();
    for (int64_t at = layout.range(index).begin; at < end; at = pieces_.back().range.end) {
      pieces_.push_back(
          {{at, std::min(end, RoundUp(at + 1, kBlockFloats))}, index, at < layout.trained_size(), decays});
    }
  }
}

Range UpdatePlan::PiecesOf(Range blocks) const {
  const auto first_from = [&](int64_t position) {
    return std::ranges::lower_bound(pieces_, position, {}, [](const Piece& piece) { return piece.range.begin; }) -
           pieces_.begin();
  };
  return {first_from(blocks.begin), first_from(blocks.end)};
}

void UpdatePlan::FindScales(std::span<const double> squares, double* scales) const {
  const std::span sums(scales, scales_);
  std::ranges::fill(sums, 0);
  for (size_t i = 0; i < pieces_.size(); ++i) {
    if (pieces_[i].trained) sums[pieces_[i].variable] += squares[i];
  }
  for (size_t i = 0; i < tables_.size(); ++i) sums[tables_[i].variable] = squares[pieces_.size() + i];
  const double all = std::ranges::fold_left(sums, 0.0, std::plus());
  for (double& sum : sums) sum = ClippingScale(joint_ ? all : sum, norm_);
}

UpdateRule UpdatePlan::RuleFor(const Piece& piece, UpdateRule rule, const double* scales) const {
  return RuleOfPiece(rule, piece.trained, piece.decays, scales_ > 0 ? scales[piece.variable] : 1);
}

}  // namespace halyard
