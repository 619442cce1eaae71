#pragma once

#include <cstdint>
#include <cstring>
#include <span>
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

  // For storing and loading. The first `num_fields` words are the struct.
  static Attrs FromWords(std::span<const int64_t> words, size_t num_fields) {
    Attrs attrs;
    attrs.words_.append(words.begin(), words.end());
    attrs.lists_at_ = num_fields;
    return attrs;
  }
  std::span<const int64_t> words() const { return {words_.data(), words_.size()}; }
  size_t num_fields() const { return lists_at_; }
  bool operator==(const Attrs&) const = default;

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
