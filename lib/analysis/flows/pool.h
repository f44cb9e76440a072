#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>

#include "rocesniff/analysis/flows/basics.h"
#include "rocesniff/base/mapping.h"

// Containers for the packet path. Each maps all that it may ever need at the start, and touches it only when it does.
namespace rocesniff::analysis {

// Starts as zero bytes.
template <typename T>
class MappedArray {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  explicit MappedArray(std::size_t size, Mapping::Pages pages = Mapping::Pages::kOrdinary)
      : memory_(size * sizeof(T), pages) {}  // NOLINT(bugprone-sizeof-expression): T may be a pointer.

  std::size_t size() const { return memory_.size() / sizeof(T); }
  T& operator[](std::size_t at) { return reinterpret_cast<T*>(memory_.data())[at]; }
  const T& operator[](std::size_t at) const { return reinterpret_cast<const T*>(memory_.data())[at]; }

 private:
  Mapping memory_;
};

// A pointer that gives no way to change what a const owner points to.
template <typename T>
class Ptr {
 public:
  Ptr(T* target = nullptr) : target_(target) {}

  explicit operator bool() const { return target_ != nullptr; }
  T* operator->() { return target_; }
  T& operator*() { return *target_; }
  const T* operator->() const { return target_; }
  const T& operator*() const { return *target_; }

 private:
  T* target_;
};

template <typename T>
class Pool {
  static_assert(sizeof(T) >= sizeof(void*), "a free item holds the address of the next");

 public:
  explicit Pool(std::size_t limit) : items_(limit) {}

  // Null once all are taken.
  T* take() {
    void* place = free_;
    if (place != nullptr) {
      std::memcpy(&free_, place, sizeof free_);
    } else if (used_ < items_.size()) {
      place = &items_[used_++];
    }
    return place == nullptr ? nullptr : std::construct_at(static_cast<T*>(place));
  }
  void give_back(Ptr<T>& item) {
    if (!item) return;
    void* place = &*std::exchange(item, {});
    std::memcpy(place, &free_, sizeof free_);
    free_ = place;
  }
  // For a pool that has one for every owner.
  T& ensure(Ptr<T>& item) { return *(item ? item : item = take()); }

  std::uint32_t index_of(const T& item) const { return static_cast<std::uint32_t>(&item - &items_[0]); }
  T& operator[](std::uint32_t index) { return items_[index]; }
  const T& operator[](std::uint32_t index) const { return items_[index]; }

 private:
  MappedArray<T> items_;
  std::size_t used_ = 0;
  void* free_ = nullptr;
};

// A map of a fixed size, in which a new entry may take the place of one that has not been used for long.
template <typename Value>
class RecentMap {
 public:
  explicit RecentMap(std::size_t size) : sets_(size / kWays) {}

  // Failing the key itself, it takes one in another segment: a connection may be tagged only one way.
  Value* find(const FlowKey& key) {
    Entry* found = nullptr;
    for (Entry& entry : sets_[hash_flow(key) % sets_.size()]) {
      if (entry.used != 0 && entry.key.same_but_for_segment(key) && (found == nullptr || entry.key == key))
        found = &entry;
    }
    if (found == nullptr) return nullptr;
    found->used = ++clock_;
    return &found->value;
  }
  Value& add(const FlowKey& key) {
    auto& set = sets_[hash_flow(key) % sets_.size()];
    const auto rank = [&](const Entry& entry) { return std::pair(entry.key != key, entry.used); };
    Entry& entry =
        *std::min_element(set.begin(), set.end(), [&](const Entry& a, const Entry& b) { return rank(a) < rank(b); });
    entry = {key, ++clock_, {}};
    return entry.value;
  }
  Value& operator[](const FlowKey& key) {
    Value* found = find(key);
    return found != nullptr ? *found : add(key);
  }

 private:
  static constexpr std::size_t kWays = 8;

  struct Entry {
    FlowKey key;
    std::uint64_t used;
    Value value;
  };

  MappedArray<std::array<Entry, kWays>> sets_;
  std::uint64_t clock_ = 0;
};

}  // namespace rocesniff::analysis
