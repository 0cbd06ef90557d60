#pragma once

// The ports of a queue engine. rtl/nvme/nvme_pkg.sv has the same layouts, and explains the fields.

#include <array>

#include "rtl/adapters/block.hpp"

namespace peerlane::rtl {

struct EngineBlock : Block {
  static constexpr Role kRole = Role::queue_engine;
  static constexpr std::uint32_t kQueues = 1024;
  static constexpr std::uint32_t kWalks = 1024;

  enum class Action : std::uint8_t { create_sq, create_cq, delete_sq, delete_cq, stop };
  enum class Verdict : std::uint8_t { accepted, no_queue, out_of_range, overrun };
  enum class Outcome : std::uint8_t { more, last, misaligned, unreadable };

  struct [[gnu::packed]] Settings {
    std::uint16_t max_queue;
    std::uint32_t max_commands;
    std::uint8_t burst;
    std::uint8_t weighted;
    std::uint8_t high;
    std::uint8_t medium;
    std::uint8_t low;
  };
  struct [[gnu::packed]] Status {
    std::uint32_t unfetched;
    std::uint8_t no_room;
    std::uint8_t cq_full;
  };
  struct [[gnu::packed]] Admin {
    std::uint64_t base;
    std::uint16_t last;
    std::uint16_t cq;
    std::uint16_t queue;
    std::uint8_t qprio;
    Action action;
  };
  struct [[gnu::packed]] Notice {
    std::uint16_t queue;
    std::uint8_t deleted;
    std::uint8_t unreadable;
  };
  struct [[gnu::packed]] Doorbell {
    std::uint32_t value;
    std::uint16_t queue;
    std::uint8_t completion;
  };
  struct [[gnu::packed]] Refusal {
    Doorbell doorbell;
    std::uint16_t tail;
    std::uint16_t head;
    std::uint16_t last;
    Verdict verdict;
  };
  struct [[gnu::packed]] Read {
    std::uint64_t address;
    std::uint16_t bytes;
    std::uint16_t tag;
  };
  /// One entry of what was read.
  template <std::size_t Bytes>
  struct [[gnu::packed]] Entry {
    std::array<std::byte, Bytes> entry;
    std::uint16_t tag;
    std::uint8_t last;
    std::uint8_t failed;
  };
  struct [[gnu::packed]] Post {
    std::array<std::byte, 16> entry;
    std::uint64_t address;
  };
  struct [[gnu::packed]] Command {
    std::array<std::byte, 64> entry;
    std::uint16_t queue;
  };
  struct [[gnu::packed]] Walk {
    std::uint64_t prp1;
    std::uint64_t prp2;
    std::uint32_t bytes;
    std::uint16_t tag;
  };
  struct [[gnu::packed]] Page {
    std::uint64_t address;
    std::uint16_t bytes;
    std::uint16_t tag;
    Outcome outcome;
  };
  struct [[gnu::packed]] Done {
    std::uint32_t dw0;
    std::uint16_t queue;
    std::uint16_t cid;
    std::uint16_t status;
  };

  template <class Model>
  void bind(Model& model) {
    settings.bind(model.settings_i);
    status.bind(model.status_o);
    admin.bind(model.admin_valid_i, model.admin_ready_o, model.admin_i);
    notice.bind(model.notice_valid_o, model.notice_ready_i, model.notice_o);
    doorbell.bind(model.doorbell_valid_i, model.doorbell_ready_o, model.doorbell_i);
    refusal.bind(model.refusal_valid_o, model.refusal_ready_i, model.refusal_o);
    fetch.bind(model.fetch_valid_o, model.fetch_ready_i, model.fetch_o);
    fetched.bind(model.fetched_valid_i, model.fetched_ready_o, model.fetched_i);
    list_read.bind(model.list_read_valid_o, model.list_read_ready_i, model.list_read_o);
    list.bind(model.list_valid_i, model.list_ready_o, model.list_i);
    post.bind(model.post_valid_o, model.post_ready_i, model.post_o);
    command.bind(model.command_valid_o, model.command_ready_i, model.command_o);
    walk.bind(model.walk_valid_i, model.walk_ready_o, model.walk_i);
    page.bind(model.page_valid_o, model.page_ready_i, model.page_o);
    done.bind(model.done_valid_i, model.done_ready_o, model.done_i);
  }

  Pin<Settings> settings;
  Pin<Status> status;
  Stream<Admin> admin;
  Stream<Notice> notice;
  Stream<Doorbell> doorbell;
  Stream<Refusal> refusal;
  Stream<Read> fetch;
  Stream<Entry<64>> fetched;
  Stream<Read> list_read;
  Stream<Entry<8>> list;
  Stream<Post> post;
  Stream<Command> command;
  Stream<Walk> walk;
  Stream<Page> page;
  Stream<Done> done;
};

}  // namespace peerlane::rtl
