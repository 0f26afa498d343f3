#include "nn/backend/cpu/onednn.h"

#include <dnnl.hpp>

namespace halyard::cpu {

using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;

struct ImageFormat {
  Desc desc;
};

namespace {

Desc Floats(const Dims& dims, Tag tag) { return {dims, dnnl::memory::data_type::f32, tag}; }

const dnnl::engine& Engine() {
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

// Versions 2 and 3 of oneDNN differ in these three ways.
#if DNNL_VERSION_MAJOR >= 3
Dims DimsOf(const Desc& desc) { return desc.get_dims(); }

void AppendRelu(dnnl::post_ops& tail) { tail.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0); }

template <typename Primitive>
auto Describe(const auto& operation, const dnnl::primitive_attr& attributes, bool allow_empty, const auto&... hint) {
  return std::apply(
      [&](const auto&... parts) {
        return typename Primitive::primitive_desc(Engine(), parts..., hint..., attributes, allow_empty);
      },
      operation);
}
#else
Dims DimsOf(const Desc& desc) { return desc.dims(); }

void AppendRelu(dnnl::post_ops& tail) { tail.append_eltwise(1, dnnl::algorithm::eltwise_relu, 0, 0); }

template <typename Primitive>
auto Describe(const auto& operation, const dnnl::primitive_attr& attributes, bool allow_empty, const auto&... hint) {
  return typename Primitive::primitive_desc(std::make_from_tuple<typename Primitive::desc>(operation), attributes,
                                            Engine(), hint..., allow_empty);
}
#endif

dnnl::primitive_attr Attributes(bool relu = false) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (relu) {
    dnnl::post_ops tail;
    AppendRelu(tail);
    attributes.set_post_ops(tail);
  }
  return attributes;
}

struct Argument {
  int role;
  Desc desc;
  Place place;
};

// Adds a step that runs a primitive. Absent arguments are left out, and scratch space comes from the arena.
template <typename Primitive>
void AddPrimitive(StepList& steps, const typename Primitive::primitive_desc& description,
                  std::vector<Argument> arguments) {
  if (const Desc scratch = description.scratchpad_desc(); scratch.get_size() > 0) {
    arguments.push_back({DNNL_ARG_SCRATCHPAD, scratch, steps.NewBuffer(scratch.get_size())});
  }
  std::vector<Place> places;
  std::vector<dnnl::memory> memories;
  std::vector<dnnl_exec_arg_t> bound;
  for (const Argument& argument : arguments) {
    if (!argument.place.exists()) continue;
    places.push_back(argument.place);
    bound.push_back({argument.role, memories.emplace_back(argument.desc, Engine(), nullptr).get()});
  }
  steps.Add(places, [places, memories, bound, primitive = Primitive(description),
                     stream = dnnl::stream(Engine())](Frame& frame) {
    for (size_t i = 0; i < places.size(); ++i) dnnl_memory_set_data_handle(memories[i].get(), frame[places[i]]);
    const dnnl_status_t status = dnnl_primitive_execute(primitive.get(), stream.get(), bound.size(), bound.data());
    if (status != dnnl_success) frame.status.Update(Failure("oneDNN failed with status ", status));
  });
}

void AddReorder(StepList& steps, const Desc& from, Place source, const Desc& to, Place target) {
  AddPrimitive<dnnl::reorder>(steps, {Engine(), from, Engine(), to, Attributes()},
                              {{DNNL_ARG_FROM, from, source}, {DNNL_ARG_TO, to, target}});
}

// An input of a product or a convolution.
Desc Factor(bool rounds, const Dims& dims, Tag tag) {
  return {dims, rounds ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32, tag};
}

Place CopyAs(StepList& steps, const Desc& wanted, const Desc& given, Place place) {
  if (wanted == given) return place;
  const Place copy = steps.NewBuffer(wanted.get_size());
  AddReorder(steps, given, place, wanted, copy);
  return copy;
}

// One or more matrices of floats.
struct Matrices {
  Dims dims;
  bool transposed;
  Place place;

  Tag order() const { return dims.size() == 2 ? (transposed ? Tag::ba : Tag::ab) : (transposed ? Tag::acb : Tag::abc); }
  Desc desc() const { return Floats(dims, order()); }
};

// Converts an operand for a product. Unless null, `kept` has the conversions so far of operands that do not change
// again.
Place FactorAs(StepList& steps, bool rounds, const Desc& wanted, const Matrices& given, Conversions* kept) {
  if (kept == nullptr) return CopyAs(steps, wanted, given.desc(), given.place);
  // A copy that keeps the order serves the matrix and its transpose alike.
  const bool reordered = wanted != Factor(rounds, given.dims, given.order());
  const Place from = given.place;
  Place& copy = (*kept)[{from.storage, from.at, from.skip, wanted.get_size(), reordered ? 1 + given.transposed : 0}];
  if (!copy.exists()) copy = CopyAs(steps, wanted, given.desc(), from);
  return copy;
}

Format FormatOf(const Desc& image) {
  return image == Floats(DimsOf(image), Tag::nhwc) ? nullptr : std::make_shared<ImageFormat>(ImageFormat{image});
}

Stored NewImage(StepList& steps, const Desc& image) {
  return {steps.NewBuffer(image.get_size()), FormatOf(image), static_cast<int64_t>(image.get_size() / sizeof(float))};
}

Dims KernelDims(const Window& w) {
  Dims dims = {w.out_channels / w.groups, w.in_channels / w.groups, w.y.size, w.x.size};
  if (w.groups > 1) dims.insert(dims.begin(), w.groups);
  return dims;
}

Desc AsResult(const Desc& factor) { return Floats(DimsOf(factor), Tag::any); }

// oneDNN's bfloat16 kernels for a few channels, as in a first layer, are slower than its float32 ones.
bool GainsFromRounding(const Window& window) { return window.in_channels >= 8; }

// A convolution's operands, with their formats left to oneDNN.
struct Convolution {
  Convolution(int rows, const Window& w, bool has_bias, bool rounds)
      : x(Factor(rounds, {rows, w.in_channels, w.y.in, w.x.in}, Tag::any)),
        y(Factor(rounds, {rows, w.out_channels, w.y.out, w.x.out}, Tag::any)),
        kernel(Factor(rounds, KernelDims(w), Tag::any)),
        keras_kernel(Floats(DimsOf(kernel), w.groups > 1 ? Tag::hwigo : Tag::hwio)),
        bias(has_bias ? Floats({w.out_channels}, Tag::x) : Desc()),
        strides{w.y.stride, w.x.stride},
        before{w.y.pad_before, w.x.pad_before},
        after{w.y.pad_after, w.x.pad_after},
        // A fixed rule, not a timing, so that runs are repeatable. Winograd's transforms pay for themselves from two
        // blocks of 16 channels up, given enough 4 x 4 tiles.
        suits_winograd(!rounds && w.groups == 1 && w.y.size == 3 && w.x.size == 3 && strides == Dims{1, 1} &&
                       w.in_channels > 16 && w.out_channels > 16 && std::min(w.y.out, w.x.out) >= 7 &&
                       int64_t{rows} * w.y.out * w.x.out >= 1024) {}

  dnnl::convolution_forward::primitive_desc Forward(dnnl::algorithm algorithm, bool relu = false) const {
    return Describe<dnnl::convolution_forward>(
        std::tuple(dnnl::prop_kind::forward_training, algorithm, x, kernel, bias, AsResult(y), strides, before, after),
        Attributes(relu), /*allow_empty=*/true);
  }

  // `describe` returns an empty description for an algorithm that this processor lacks.
  auto Choose(const auto& describe) const {
    if (suits_winograd && Forward(dnnl::algorithm::convolution_winograd)) {
      if (auto winograd = describe(dnnl::algorithm::convolution_winograd)) return winograd;
    }
    return describe(dnnl::algorithm::convolution_direct);
  }

  // The kernel is small beside the images, so it is reordered anew in each step.
  Place KernelAs(StepList& steps, const Desc& wanted, Place variable) const {
    return CopyAs(steps, wanted, keras_kernel, variable);
  }

  Desc x, y, kernel, keras_kernel, bias;
  Dims strides, before, after;
  bool suits_winograd;
};

}  // namespace

int ChannelBlock(const ImageFormat& format) {
  if (format.desc == Floats(DimsOf(format.desc), Tag::nChw16c)) return 16;
  return format.desc == Floats(DimsOf(format.desc), Tag::nChw8c) ? 8 : 0;
}

int ChannelsOf(const ImageFormat& format) { return DimsOf(format.desc)[1]; }

Format BlockedFormat(int rows, int height, int width, int channels, int block) {
  return std::make_shared<ImageFormat>(
      ImageFormat{Floats({rows, channels, height, width}, block == 16 ? Tag::nChw16c : Tag::nChw8c)});
}

bool OneDnn::HasBfloat16() {
  // An instruction set's bits include those of the ones that it extends.
  return (dnnl_get_effective_cpu_isa() & dnnl_cpu_isa_avx512_core_bf16) == dnnl_cpu_isa_avx512_core_bf16;
}

absl::Status OneDnn::Guard(absl::FunctionRef<void()> build) {
  try {
    build();
    return absl::OkStatus();
  } catch (const dnnl::error& error) {
    return Failure("oneDNN: ", error.what());
  }
}

Stored OneDnn::In(const Format& format, Copies& tensor) {
  for (const Stored& copy : tensor) {
    if (format && copy.format ? format->desc == copy.format->desc : format == copy.format) return copy;
  }
  // Flattened images of different shapes can meet in a sum.
  const bool reshaped = format && tensor[0].format && DimsOf(format->desc) != DimsOf(tensor[0].format->desc);
  const Stored original = reshaped ? In(nullptr, tensor) : tensor[0];
  const Desc plain = Floats(DimsOf((format ? format : original.format)->desc), Tag::nhwc);
  const Desc wanted = format ? format->desc : plain;
  const Stored copy = NewImage(steps_, wanted);
  AddReorder(steps_, original.format ? original.format->desc : plain, original.place, wanted, copy.place);
  return tensor.emplace_back(copy);
}

void OneDnn::Multiply(const PlacedProduct& product) {
  const op::Products& size = product.size;
  const auto dims = [&](int64_t rows, int64_t columns) {
    return size.count > 1 ? Dims{size.count, rows, columns} : Dims{rows, columns};
  };
  const Matrices left = {dims(size.rows, size.in), size.transpose_a, product.a};
  const Matrices right = {dims(size.in, size.out), size.transpose_b, product.b};
  const Desc a = Factor(rounds_, left.dims, left.order()), c = Matrices{dims(size.rows, size.out)}.desc();
  const Desc row = product.bias.exists() ? Floats({1, size.out}, Tag::ab) : Desc();
  const auto chosen = Describe<dnnl::matmul>(
      std::tuple(a, Factor(rounds_, right.dims, product.recurrent ? Tag::any : right.order()), row, c),
      Attributes(product.relu), /*allow_empty=*/false);
  const Desc b = chosen.weights_desc();
  AddPrimitive<dnnl::matmul>(
      steps_, chosen,
      {{DNNL_ARG_SRC, a, FactorAs(steps_, rounds_, a, left, product.recurrent ? nullptr : &conversions_)},
       {DNNL_ARG_WEIGHTS, b, FactorAs(steps_, rounds_, b, right, &conversions_)},
       {DNNL_ARG_BIAS, row, product.bias},
       {DNNL_ARG_DST, c, product.c}});
}

Stored OneDnn::Conv(int rows, const Window& window, Copies& x, Place kernel, Place bias, bool relu) {
  const Convolution c(rows, window, bias.exists(), rounds_ && GainsFromRounding(window));
  const auto chosen = c.Choose([&](dnnl::algorithm algorithm) { return c.Forward(algorithm, relu); });
  Stored y = NewImage(steps_, chosen.dst_desc());
  AddPrimitive<dnnl::convolution_forward>(
      steps_, chosen,
      {{DNNL_ARG_SRC, chosen.src_desc(), In(FormatOf(chosen.src_desc()), x).place},
       {DNNL_ARG_WEIGHTS, chosen.weights_desc(), c.KernelAs(steps_, chosen.weights_desc(), kernel)},
       {DNNL_ARG_BIAS, c.bias, bias},
       {DNNL_ARG_DST, chosen.dst_desc(), y.place}});
  return y;
}

Stored OneDnn::ConvInputGradient(int rows, const Window& window, Copies& dy, Place kernel) {
  const Convolution c(rows, window, false, rounds_ && GainsFromRounding(window));
  const auto chosen = c.Choose([&](dnnl::algorithm algorithm) {
    return Describe<dnnl::convolution_backward_data>(
        std::tuple(algorithm, AsResult(c.x), c.kernel, c.y, c.strides, c.before, c.after), Attributes(),
        /*allow_empty=*/true, c.Forward(algorithm));
  });
  Stored dx = NewImage(steps_, chosen.diff_src_desc());
  AddPrimitive<dnnl::convolution_backward_data>(
      steps_, chosen,
      {{DNNL_ARG_DIFF_DST, chosen.diff_dst_desc(), In(FormatOf(chosen.diff_dst_desc()), dy).place},
       {DNNL_ARG_WEIGHTS, chosen.weights_desc(), c.KernelAs(steps_, chosen.weights_desc(), kernel)},
       {DNNL_ARG_DIFF_SRC, chosen.diff_src_desc(), dx.place}});
  return dx;
}

void OneDnn::ConvKernelGradient(int rows, const Window& window, Copies& x, Copies& dy, Place dkernel, Place dbias) {
  const Convolution c(rows, window, dbias.exists(), rounds_ && GainsFromRounding(window));
  const auto chosen = c.Choose([&](dnnl::algorithm algorithm) {
    return Describe<dnnl::convolution_backward_weights>(
        std::tuple(algorithm, c.x, AsResult(c.kernel), c.bias, c.y, c.strides, c.before, c.after), Attributes(),
        /*allow_empty=*/true, c.Forward(algorithm));
  });
  const Place blocked = steps_.NewBuffer(chosen.diff_weights_desc().get_size());
  AddPrimitive<dnnl::convolution_backward_weights>(
      steps_, chosen,
      {{DNNL_ARG_SRC, chosen.src_desc(), In(FormatOf(chosen.src_desc()), x).place},
       {DNNL_ARG_DIFF_DST, chosen.diff_dst_desc(), In(FormatOf(chosen.diff_dst_desc()), dy).place},
       {DNNL_ARG_DIFF_WEIGHTS, chosen.diff_weights_desc(), blocked},
       {DNNL_ARG_DIFF_BIAS, c.bias, dbias}});
  AddReorder(steps_, chosen.diff_weights_desc(), blocked, c.keras_kernel, dkernel);
}

}  // namespace halyard::cpu
