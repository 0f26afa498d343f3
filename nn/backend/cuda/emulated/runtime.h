#pragma once

#include <functional>

namespace halyard::cuda::emulated {

// Runs `work` now, or adds it to the graph that this thread is capturing.
void Submit(std::function<void()> work);

}  // namespace halyard::cuda::emulated
