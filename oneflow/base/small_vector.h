#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace oneflow {

// A vector that keeps its first N elements inline, so that ordinary ops allocate no lists.
template <class T, size_t N>
class SmallVector {
 public:
  using value_type = T;

  // Not defaulted, so that value-initialisation does not clear the inline bytes.
  SmallVector() {}  // NOLINT(modernize-use-equals-default)
  explicit SmallVector(size_t count) { resize(count); }
  SmallVector(size_t count, const T& value) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) { append(values.begin(), values.end()); }
  template <std::forward_iterator It>
  SmallVector(It first, It last) {
    append(first, last);
  }
  SmallVector(const SmallVector& other) { CopyFrom(other); }
  SmallVector(SmallVector&& other) noexcept { MoveFrom(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      CopyFrom(other);
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      Free();
      data_ = Inline();
      capacity_ = N;
      MoveFrom(other);
    }
    return *this;
  }
  ~SmallVector() { Free(); }

  size_t size() const { return size_; }
  int64_t ssize() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void reserve(size_t count) {
    if (count > capacity_) [[unlikely]] {
      Grow(count);
    }
  }
  // The arguments must not refer to elements.
  template <class... Args>
  T& emplace_back(Args&&... args) {
    reserve(size_ + 1);
    T* element = std::construct_at(end(), std::forward<Args>(args)...);
    ++size_;
    return *element;
  }
  void push_back(T value) { emplace_back(std::move(value)); }
  void pop_back() { std::destroy_at(data_ + --size_); }
  template <class It>
  void append(It first, It last) {
    reserve(size_ + std::distance(first, last));
    for (; first != last; ++first, ++size_) std::construct_at(end(), *first);
  }
  template <class... Value>
  void resize(size_t count, const Value&... value) {
    reserve(count);
    while (size_ > count) pop_back();
    for (; size_ < count; ++size_) std::construct_at(end(), value...);
  }
  void clear() {
    while (size_ > 0) pop_back();
  }
  void insert_at(size_t index, T value) {
    push_back(std::move(value));
    for (size_t i = size_ - 1; i > index; --i) std::swap(data_[i], data_[i - 1]);
  }
  void erase_at(size_t index) {
    for (size_t i = index + 1; i < size_; ++i) std::swap(data_[i - 1], data_[i]);
    pop_back();
  }

  bool operator==(const SmallVector& other) const {
    if (size_ != other.size_) return false;
    for (size_t i = 0; i < size_; ++i) {
      if (!(data_[i] == other.data_[i])) return false;
    }
    return true;
  }

 private:
  T* Inline() { return reinterpret_cast<T*>(inline_); }
  bool OnHeap() const { return capacity_ > N; }

  // A copy of fixed size is a few moves, where one of variable size is a call. It takes the unused
  // bytes along, which is harmless but draws a warning.
  void CopyInlineBytes(const SmallVector& other) {
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
    std::memcpy(static_cast<void*>(data_), other.inline_, sizeof(inline_));
#pragma GCC diagnostic pop
    size_ = other.size_;
  }
  void CopyFrom(const SmallVector& other) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      if (!other.OnHeap()) return CopyInlineBytes(other);
    }
    append(other.begin(), other.end());
  }
  void MoveFrom(SmallVector& other) {
    if (other.OnHeap()) {
      data_ = std::exchange(other.data_, other.Inline());
      size_ = std::exchange(other.size_, 0);
      capacity_ = std::exchange(other.capacity_, N);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      CopyInlineBytes(other);
      other.size_ = 0;
    } else {
      std::uninitialized_move(other.begin(), other.end(), data_);
      size_ = other.size_;
      other.clear();
    }
  }
  void Free() {
    clear();
    if (OnHeap()) std::allocator<T>().deallocate(data_, capacity_);
  }
  [[gnu::noinline]] void Grow(size_t count) {
    if (count > UINT32_MAX) throw std::length_error("too many elements for one list");
    const size_t capacity = std::clamp<size_t>(2 * size_t{capacity_}, count, UINT32_MAX);
    T* grown = std::allocator<T>().allocate(capacity);
    std::uninitialized_move(begin(), end(), grown);
    const uint32_t size = size_;
    Free();
    data_ = grown;
    size_ = size;
    capacity_ = static_cast<uint32_t>(capacity);
  }

  T* data_ = Inline();
  uint32_t size_ = 0;
  uint32_t capacity_ = N;
  alignas(T) std::byte inline_[sizeof(T[N])];
};

}  // namespace oneflow
