// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <linux/dma-buf.h>
#include <linux/list.h>
#include <linux/scatterlist.h>

#include "peerlane_ioctl.h"

/// Memory that is pinned, and mapped for one device's DMA: either host pages or a dma-buf.
struct mapping {
  struct list_head link;
  u64 handle;
  struct device* device;
  struct sg_table* table;  ///< Null until it is mapped.

  struct page** pages;
  unsigned long pinned;
  struct sg_table page_table;

  struct dma_buf* buffer;
  struct dma_buf_attachment* attachment;
};

/// These return an error pointer on failure.
struct mapping* mapping_of_host(struct device* device, const struct peerlane_map* request);
struct mapping* mapping_of_dma_buf(struct device* device, const struct peerlane_map* request);

/// Copies the bus addresses to the request's array, and sets its count.
int mapping_report(const struct mapping* mapping, struct peerlane_map* request);

/// The device must be unable to reach the memory by now.
void mapping_destroy(struct mapping* mapping);
