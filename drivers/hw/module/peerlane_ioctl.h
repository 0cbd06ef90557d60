#pragma once

// The interface of /dev/peerlane-ADDRESS, which the kernel module makes for each drive that it
// holds.
//
// open   needs CAP_SYS_RAWIO, and admits one user at a time
// mmap   gives BAR 0
// close  disables the controller and bus mastering, and then ends every mapping

#include <linux/ioctl.h>
#include <linux/types.h>

#define PEERLANE_INTERFACE_VERSION 1

// NOLINTBEGIN(readability-identifier-naming): these are the kernel's conventions.
struct peerlane_info {
  __u64 version;
  __u64 bar_bytes;
};

/// Bytes that are contiguous on the bus.
struct peerlane_extent {
  __u64 address;
  __u64 bytes;
};

struct peerlane_map {
  __u64 source;   ///< A page-aligned pointer, or a dma-buf's descriptor.
  __u64 bytes;    ///< Whole pages. For a dma-buf, its size.
  __u64 extents;  ///< Points to an array of peerlane_extent, which the call fills in order.
  __u64 count;    ///< In: the array's length. Out: how many are filled.
  __u64 handle;   ///< Out: for PEERLANE_UNMAP.
};
// NOLINTEND(readability-identifier-naming)

#define PEERLANE_GET_INFO _IOR('p', 0xd0, struct peerlane_info)
#define PEERLANE_MAP_HOST _IOWR('p', 0xd1, struct peerlane_map)
#define PEERLANE_MAP_DMA_BUF _IOWR('p', 0xd2, struct peerlane_map)
/// Ends one mapping. It disables the controller first, since a command may still name that memory.
#define PEERLANE_UNMAP _IOW('p', 0xd3, __u64)
