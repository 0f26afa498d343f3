#pragma once

#include <span>
#include <vector>

#include "optim/rules.h"
#include "proto/optimizer.pb.h"
#include "tensor/layout.h"

namespace halyard {

// One for each variable if gradients are clipped by norm, and otherwise 0.
int ScalesFor(const proto::Optimizer& optimizer, const Layout& layout);

// How an optimizer meets a layout. The flat buffer is cut into pieces at the borders of variables and of
// blocks, so pieces, and the norms summed from them, do not depend on the shards.
class UpdatePlan {
 public:
  struct Piece {
    Range range;
    int variable = 0;
    bool trained = true;
    bool decays = true;
  };

  UpdatePlan(const proto::Optimizer& optimizer, const Layout& layout);

  const std::vector<Piece>& pieces() const { return pieces_; }
  // The indices of the pieces in a run of whole blocks.
  Range PiecesOf(Range blocks) const;

  // One for each table, with an empty range.
  const std::vector<Piece>& tables() const { return tables_; }

  int scales() const { return scales_; }
  double norm() const { return norm_; }
  bool norm_is_joint() const { return joint_; }

  // From the sum of squares of each piece of a gradient, and then of each table.
  void FindScales(std::span<const double> squares, double* scales) const;

  // `scales` is ignored unless there are any.
  UpdateRule RuleFor(const Piece& piece, UpdateRule rule, const double* scales) const;

 private:
  std::vector<Piece> pieces_;
  std::vector<Piece> tables_;
  double norm_;
  bool joint_;
  int scales_;
};

// Bad input if an entry of exclude_from_weight_decay would have no effect.
absl::Status CheckExclusions(const proto::Optimizer& optimizer, const Layout& layout);

}  // namespace halyard
