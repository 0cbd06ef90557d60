#pragma once

#include <deque>

#include "models/core/context.hpp"
#include "rtl/adapters/block.hpp"
#include "rtl/adapters/options.hpp"

namespace peerlane::rtl {

/// Where a block sits in the machine, and the design that it is made from.
struct Site {
  models::Context& context;
  const Options& options;
  const Design& design;
  std::string owner;  ///< The part, such as "ssd0".
  std::string name;   ///< Within the part, such as "queue_engine".
};

/// The base of an adapter. It resets a block and gives it a clock, which runs only while a stream
/// moves or the block says that it is busy.
///
/// The edges are events of the context, and so run in the SystemC process that runs the models.
class Clocked {
 public:
  Clocked(const Clocked&) = delete;
  Clocked& operator=(const Clocked&) = delete;
  virtual ~Clocked() = default;

  [[nodiscard]] std::uint64_t cycles() const { return cycles_; }

 protected:
  /// Messages on their way into the block.
  template <class T>
  class Source {
   public:
    explicit Source(Stream<T>& stream) : stream_(stream) { *stream.valid = 0; }

    /// Offers the oldest, unless it is not `allowed` yet. An offer stands until it is taken.
    void drive(Clocked& clock, bool allowed = true) {
      if (!offered_ && !waiting.empty() && allowed && !clock.pause()) {
        stream_.data.set(waiting.front());
        offered_ = true;
      }
      *stream_.valid = offered_ ? 1 : 0;
    }
    /// Returns whether the block takes one at this edge.
    bool exchange(Clocked& clock) {
      if (!stream_.moves()) return false;
      waiting.pop_front();
      offered_ = false;
      return clock.moved_ = true;
    }

    std::deque<T> waiting;

   private:
    Stream<T>& stream_;
    bool offered_ = false;
  };

  /// Takes messages from the block, and checks that none is withdrawn or changed while it waits.
  template <class T>
  class Sink {
   public:
    Sink(Stream<T>& stream, const char* name) : stream_(stream), name_(name) {}

    void drive(Clocked& clock) { *stream_.ready = clock.stalls() ? 0 : 1; }
    /// Returns whether `message` is taken at this edge.
    bool exchange(Clocked& clock) {
      if (waited_ &&
          (*stream_.valid == 0 || std::memcmp(&message, stream_.data.bytes(), sizeof(T)) != 0)) {
        clock.withdrawn(name_);
      }
      if (*stream_.valid == 0 || clock.halted_) return false;
      message = stream_.data.get();
      waited_ = *stream_.ready == 0;
      clock.moved_ = true;
      return !waited_;
    }

    T message{};

   private:
    Stream<T>& stream_;
    const char* name_;
    bool waited_ = false;
  };

  explicit Clocked(const Site& site);

  template <class Pins>
  Pins& pins() {
    return static_cast<Pins&>(*block_);
  }

  /// Sets the inputs for the coming edge.
  virtual void drive() = 0;
  /// Acts on the streams that move at it.
  virtual void exchange() = 0;
  /// The clock has stopped. Returns when it must start again, if nothing wakes it earlier.
  virtual models::Time rest() { return models::kNever; }

  /// Makes sure of an edge at `time`, or as soon after as there is one.
  void wake(models::Time time = {});
  [[nodiscard]] bool resting() const { return next_edge_ == models::kNever; }
  /// Reports what the block did wrong, and stops its clock for good.
  void halt(const char* rule, const std::string& what);
  [[nodiscard]] bool halted() const { return halted_; }

  [[nodiscard]] models::Context& context() const { return context_; }
  [[nodiscard]] models::Time period() const { return period_; }

 private:
  bool stalls() { return stall_ != 0 && random_.fraction() < stall_; }
  /// A stall that keeps the clock running.
  bool pause() { return stalls() && (moved_ = true); }
  void withdrawn(const char* stream);
  bool settle(bool clock, models::Time time);
  bool cycle();
  void tick();

  models::Context& context_;
  std::string name_;
  std::unique_ptr<Block> block_;
  models::Time period_;
  double stall_;
  Random random_;

  models::Time next_edge_ = models::kNever;
  models::Time last_edge_{};
  std::uint64_t cycles_ = 0;
  std::uint64_t quiet_cycles_ = 0;
  bool moved_ = false;  ///< In this cycle a stream moves, or would but for a stall.
  bool halted_ = false;
};

}  // namespace peerlane::rtl
