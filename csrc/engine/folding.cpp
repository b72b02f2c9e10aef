#include "engine/folding.h"

namespace pyedge {
namespace {

// Of an op that is nothing but a float product and an activation.
const Tensor* plain_weight(const Plan& plan, const Op& op) {
  const auto weight = plan.tensors.find(op.name + ".weight");
  const bool is_plain = op.kind == "dense" && op.inputs.size() == 1 &&
                        weight != plan.tensors.end() && weight->second.shape.size() == 2 &&
                        weight->second.type == DataType::kFloat32 &&
                        !plan.tensors.count(op.name + ".basis");
  return is_plain ? &weight->second : nullptr;
}

}  // namespace

Plan fold_adapters(const Plan& plan, const std::vector<std::string>& kept, const Kernels& kernels,
                   std::deque<std::vector<float>>& storage) {
  Plan folded = plan;
  for (size_t i = 1; i < plan.ops.size(); ++i) {
    const Op &adapter = plan.ops[i - 1], &layer = plan.ops[i];
    if (!adapter.attributes.count("adapter") || layer.attributes.count("adapter") ||
        std::count(kept.begin(), kept.end(), adapter.name)) {
      continue;
    }
    const Tensor *first = plain_weight(plan, adapter), *second = plain_weight(plan, layer);
    const OpReader a(plan, adapter, {}, kernels), b(plan, layer, {}, kernels);
    if (!first || !second || layer.inputs[0] != adapter.name ||
        a.activation() != Activation::kNone) {
      continue;
    }
    const int inputs = first->shape[1], inner = first->shape[0], outputs = second->shape[0];
    const Buffer<float> right = a.floats("weight", {inner, inputs}),
                        shift = a.floats("bias", {inner}),
                        left = b.floats("weight", {outputs, inner}),
                        bias = b.floats("bias", {outputs});
    b.checked(outputs, inputs);
    const size_t size = static_cast<size_t>(outputs) * inputs;
    float* merged = storage.emplace_back(size + outputs).data();
    FloatProduct task;
    task.rows = outputs;
    task.width = inputs;
    task.left = {left.data(), inner, inner};
    task.right = right.data();
    task.right_stride = task.out_stride = inputs;
    task.out = merged;
    kernels.multiply(task);
    kernels.dot_rows(shift.data(), inner, left.data(), inner, bias.data(), outputs, merged + size);
    const auto bytes = [](const float* values, size_t count) {
      return std::string_view(reinterpret_cast<const char*>(values), count * sizeof(float));
    };
    folded.tensors[layer.name + ".weight"] = {first->type, {outputs, inputs}, bytes(merged, size)};
    folded.tensors[layer.name + ".bias"].bytes = bytes(merged + size, outputs);
    folded.ops[i].inputs = adapter.inputs;
  }
  return folded;
}

}  // namespace pyedge
