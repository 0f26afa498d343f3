#include <cxxabi.h>

#include <exception>

// GCC calls this where an exception meets noexcept. Catching it first lets the terminate handler name it.
extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
