#include "nn/external_model.h"

namespace halyard {

Layout LayoutOf(const proto::ExternalModel& model) {
  using Tensor = proto::ExternalModel::Tensor;
  Layout layout;
  for (const bool trained : {true, false}) {
    for (const Tensor& tensor : model.tensors()) {
      if (trained != (tensor.kind() == Tensor::trained)) continue;
      proto::Variable variable;
      variable.set_name(tensor.name());
      *variable.mutable_shape() = tensor.shape();
      variable.set_constant(0);
      if (tensor.kind() == Tensor::statistic) variable.set_statistic(true);
      if (tensor.kind() == Tensor::frozen) variable.set_frozen(true);
      if (const Tensor::Table& table = tensor.table(); tensor.has_table()) {
        variable.set_normal_deviation(table.stddev());
        proto::Table& policy = *variable.mutable_table();
        if (table.has_admit_after()) policy.set_admit_after(table.admit_after());
        if (table.has_evict_after_steps()) policy.set_evict_after_steps(table.evict_after_steps());
      }
      layout.Add(variable);
    }
  }
  return layout;
}

}  // namespace halyard
