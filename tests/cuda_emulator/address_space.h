#pragma once

#include <cstddef>

// The address space of the devices. All of it needs the lock of the queues.
namespace oneflow::emulator {

inline constexpr int kMaxDevices = 2;
// A NaN in every floating-point type.
inline constexpr std::byte kPoison{0xff};

// Where memory is, if not on the device with that number.
inline constexpr int kPinned = -1;
inline constexpr int kPageable = -2;
inline constexpr int kOutOfBounds = -3;

// Null if there is no room.
void* Allocate(int place, size_t bytes);
// False unless `address` starts an allocation of that kind.
bool Release(void* address, bool pinned);
int PlaceOf(const void* address, size_t bytes);
size_t BytesInUse(int device);

// Makes the memory of just these devices accessible. One bit each.
void OpenDevices(unsigned devices);

// Ends at a guard page.
std::byte* MapSharedMemory(size_t bytes);

}  // namespace oneflow::emulator
