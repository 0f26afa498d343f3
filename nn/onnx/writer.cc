#include "nn/onnx/writer.h"

#include <onnx/onnx_pb.h>

#include <numeric>

namespace halyard {
namespace {

// The first with LayerNormalization, and the format that came with it.
constexpr int kOperatorSet = 17;
constexpr int kFormatVersion = 8;

static_assert(OnnxWriter::kFloat == onnx::TensorProto::FLOAT && OnnxWriter::kInt64 == onnx::TensorProto::INT64);

void Describe(onnx::ValueInfoProto& value, const std::string& name, ElementType type, const Shape& shape) {
  value.set_name(name);
  onnx::TypeProto::Tensor& tensor = *value.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(type == ElementType::kUint8   ? onnx::TensorProto::UINT8
                       : type == ElementType::kInt32 ? onnx::TensorProto::INT32
                                                     : onnx::TensorProto::FLOAT);
  tensor.mutable_shape()->add_dim()->set_dim_param("batch");
  for (const int64_t size : shape) tensor.mutable_shape()->add_dim()->set_dim_value(size);
}

std::string AddConstant(onnx::GraphProto& graph, std::string name, int type, const Shape& shape,
                        std::span<const std::byte> bytes) {
  onnx::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(type);
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
  tensor.set_raw_data(bytes.data(), bytes.size());
  return name;
}

void SetValue(onnx::AttributeProto& attribute, int64_t value) {
  attribute.set_type(onnx::AttributeProto::INT);
  attribute.set_i(value);
}

void SetValue(onnx::AttributeProto& attribute, float value) {
  attribute.set_type(onnx::AttributeProto::FLOAT);
  attribute.set_f(value);
}

void SetValue(onnx::AttributeProto& attribute, const Shape& values) {
  attribute.set_type(onnx::AttributeProto::INTS);
  attribute.mutable_ints()->Add(values.begin(), values.end());
}

}  // namespace

OnnxWriter::OnnxWriter() : model_(std::make_unique<onnx::ModelProto>()) {
  model_->set_ir_version(kFormatVersion);
  model_->set_producer_name("halyard");
  model_->add_opset_import()->set_version(kOperatorSet);
  model_->mutable_graph()->set_name("model");
}

OnnxWriter::~OnnxWriter() = default;

// No variable or input has a full stop in its name.
OnnxWriter::Name OnnxWriter::Fresh(const std::string& stem) { return absl::StrCat(stem, ".", names_++); }

void OnnxWriter::AddInput(const Input& input) {
  Describe(*model_->mutable_graph()->add_input(), input.name, input.type, input.shape);
}

void OnnxWriter::AddOutput(const Name& name, const Name& value, const Shape& shape) {
  Node("Identity", {value});
  model_->mutable_graph()->mutable_node()->rbegin()->set_output(0, name);
  Describe(*model_->mutable_graph()->add_output(), name, ElementType::kFloat32, shape);
}

OnnxWriter::Name OnnxWriter::Floats(const Name& name, const Shape& shape, std::span<const float> values) {
  return AddConstant(*model_->mutable_graph(), name.empty() ? Fresh("constant") : name, kFloat, shape,
                     std::as_bytes(values));
}

OnnxWriter::Name OnnxWriter::Count(const Shape& shape) {
  std::vector<float> values(ElementCount(shape));
  std::iota(values.begin(), values.end(), 0);
  return Floats("", shape, values);
}

OnnxWriter::Name OnnxWriter::Integers(const Shape& values) {
  return AddConstant(*model_->mutable_graph(), Fresh("constant"), kInt64, {std::ssize(values)},
                     std::as_bytes(std::span(values)));
}

OnnxWriter::Name OnnxWriter::Node(const std::string& type, const std::vector<Name>& inputs,
                                  const Attributes& attributes, int outputs) {
  onnx::NodeProto& node = *model_->mutable_graph()->add_node();
  node.set_op_type(type);
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  for (int i = 0; i < outputs; ++i) node.add_output(Fresh(type));
  node.set_name(node.output(0));
  for (const auto& [name, value] : attributes) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    std::visit([&](const auto& given) { SetValue(attribute, given); }, value);
  }
  return node.output(outputs - 1);
}

void OnnxWriter::AddMetadata(const std::string& key, const std::string& value) {
  onnx::StringStringEntryProto& entry = *model_->add_metadata_props();
  entry.set_key(key);
  entry.set_value(value);
}

int64_t OnnxWriter::bytes() const { return model_->ByteSizeLong(); }

std::string OnnxWriter::Serialize() const { return model_->SerializeAsString(); }

}  // namespace halyard
