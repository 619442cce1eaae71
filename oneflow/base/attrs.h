#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "oneflow/base/shape.h"

namespace oneflow {

// A struct of an op's constants. Every field is 8 bytes wide or made of such, so there is no
// padding.
template <class T>
concept AttrStruct = std::is_trivially_copyable_v<T> && alignof(T) == sizeof(int64_t);

// The constant arguments of one op call: an AttrStruct, then any number of lists. Underneath they
// are a row of words, so that they can be copied, compared and stored without knowing the op.
class Attrs {
 public:
  Attrs() = default;
  template <AttrStruct T, class... Lists>
  explicit Attrs(const T& fields, const Lists&... lists) : lists_at_(sizeof(T) / alignof(T)) {
    words_.resize(lists_at_);
    std::memcpy(words_.data(), &fields, sizeof(T));
    (Append(lists), ...);
  }
  explicit Attrs(const Dims& list) { Append(list); }

  template <AttrStruct T>
  T As() const {
    T fields;
    std::memcpy(static_cast<void*>(&fields), words_.data(), sizeof(T));
    return fields;
  }
  Dims List(int index = 0) const {
    const int64_t* at = words_.data() + lists_at_;
    for (; index > 0; --index) at += *at + 1;
    return {at + 1, at + 1 + *at};
  }

 private:
  void Append(const Dims& list) {
    words_.push_back(list.ssize());
    words_.append(list.begin(), list.end());
  }

  SmallVector<int64_t, 10> words_;
  size_t lists_at_ = 0;
};

}  // namespace oneflow
