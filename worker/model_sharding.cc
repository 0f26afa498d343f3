#include "worker/model_sharding.h"

#include "worker/lease.h"

namespace halyard {

void DescribeModel(const Model& model, proto::Sharding& sharding) {
  if (model.external) {
    sharding.set_rules(model.layout.variables().size());
    for (const int index : model.layout.tables()) {
      const proto::Variable& variable = model.layout.variables()[index];
      proto::Sharding::Table& table = *sharding.add_tables();
      table.set_width(variable.shape(0));
      table.set_most_keys(
          std::ranges::find(model.external->tensors(), variable.name(), &proto::ExternalModel::Tensor::name)
              ->table()
              .max_ids());
    }
  }
  const int64_t rows = std::max<int64_t>(model.graph.rows, kEvaluationGrain);
  for (const TableLookup& lookup : model.lookups) {
    proto::Sharding::Table& table = *sharding.add_tables();
    table.set_width(lookup.ids.width);
    table.set_most_keys(rows * lookup.ids.count);
    sharding.set_spare_floats(sharding.spare_floats() + lookup.RoomFor(rows));
  }
}

}  // namespace halyard
