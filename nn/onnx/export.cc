#include "nn/onnx/export.h"

#include "base/text.h"
#include "job/model_spec.h"
#include "nn/onnx/translator.h"

namespace halyard {

absl::StatusOr<std::string> ExportOnnx(const proto::Model& spec, const Examples& form, const float* variables,
                                       const std::map<std::string, std::string>& metadata) {
  const auto check_size = [](int64_t bytes) {
    return bytes <= INT32_MAX ? absl::OkStatus()
                              : BadInput("the model takes ", ByteSize(bytes),
                                         ", but an ONNX file holds less than 2 GiB; export it as safetensors");
  };
  ASSIGN_OR_RETURN(const Model model, BuildModel(spec, form, /*rows=*/1, Pass::kPrediction, /*fuse=*/false));
  if (!model.lookups.empty()) {
    return BadInput(model.layout.table(0).name(),
                    " is a sparse table, which ONNX cannot hold; export it as safetensors");
  }
  RETURN_IF_ERROR(check_size(model.layout.parameter_count() * sizeof(float)));

  OnnxWriter writer;
  for (const Input& input : form.inputs) writer.AddInput(input);
  const Shape& shape = model.layers.back().shape;
  OnnxWriter::Name output = OnnxTranslator(model, form, variables, writer).Translate(shape);
  if (spec.loss().from_logits()) {
    output = writer.Node(spec.loss().type() == proto::Loss::binary_crossentropy ? "Sigmoid" : "Softmax", {output});
  }
  std::string name = IsCrossEntropy(spec.loss()) ? "probabilities" : "outputs";
  while (std::ranges::contains(form.inputs, name, &Input::name)) name += "_";
  writer.AddOutput(name, output, shape);
  for (const auto& [key, value] : metadata) writer.AddMetadata(key, value);
  RETURN_IF_ERROR(check_size(writer.bytes()));
  return writer.Serialize();
}

}  // namespace halyard
