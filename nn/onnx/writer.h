// Builds an ONNX model node by node. This is the only code that knows ONNX's messages.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tensor/examples.h"

namespace onnx {
class ModelProto;
}

namespace halyard {

class OnnxWriter {
 public:
  // Of a value in the ONNX graph. An empty one is an absent operand.
  using Name = std::string;
  using Attributes = std::map<std::string, std::variant<int64_t, float, Shape>>;

  // ONNX's numbers for the types that Cast takes.
  static constexpr int64_t kFloat = 1;
  static constexpr int64_t kInt64 = 7;

  OnnxWriter();
  ~OnnxWriter();

  // Both have a first axis of any length, named "batch", before `shape`.
  void AddInput(const Input& input);
  void AddOutput(const Name& name, const Name& value, const Shape& shape);

  // An empty `name` gets a fresh one.
  Name Floats(const Name& name, const Shape& shape, std::span<const float> values);
  Name Float(float value) { return Floats("", {}, {&value, 1}); }
  // The floats 0, 1, 2 and so on.
  Name Count(const Shape& shape);
  Name Integers(const Shape& values);

  // Returns the last of the node's `outputs`.
  Name Node(const std::string& type, const std::vector<Name>& inputs, const Attributes& attributes = {},
            int outputs = 1);

  void AddMetadata(const std::string& key, const std::string& value);

  int64_t bytes() const;
  // The same nodes always give the same bytes.
  std::string Serialize() const;

 private:
  Name Fresh(const std::string& stem);

  std::unique_ptr<onnx::ModelProto> model_;
  int names_ = 0;
};

}  // namespace halyard
