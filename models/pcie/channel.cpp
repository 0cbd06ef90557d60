#include "models/pcie/channel.hpp"

#include "models/pcie/endpoint.hpp"

namespace peerlane::models::pcie {

Channel::Channel(Context& context, Rate rate, Time latency, std::uint32_t credits)
    : events_(context.events), rate_(rate), latency_(latency) {
  for (Credits& kind : credits_) kind.free = credits;
}

void Channel::offer(Train& train) {
  Input& input = inputs_[train.hop->input];
  // An input that was idle has saved up no turns.
  if (input.trains.empty()) input.turn = std::max(input.turn, turn_);
  input.trains.push(train);
  ++waiting_;
  serve();
}

bool Channel::has_credits(const Train& train, Time& retry) {
  Credits& credits = credits_for(train);
  if (credits.free >= train.wire_bytes) return true;
  std::size_t kept = 0;
  for (const Credits::Return& one : credits.returns) {
    if (one.time <= events_.now()) {
      credits.free += one.bytes;
    } else {
      retry = std::min(retry, one.time);
      credits.returns[kept++] = one;
    }
  }
  credits.returns.resize(kept);
  return credits.free >= train.wire_bytes;
}

void Channel::return_credits(const Train& train, Time time) {
  credits_for(train).returns.push_back({time, train.wire_bytes});
  if (starved_) wake_at(time);
}

void Channel::serve() {
  if (wire_.free_at() <= events_.now()) {
    Input* best = nullptr;
    Time retry = kNever;
    for (Input& input : inputs_) {
      if (input.trains.empty() || (best != nullptr && best->turn <= input.turn)) continue;
      if (has_credits(input.trains.front(), retry)) best = &input;
    }
    starved_ = best == nullptr;
    if (starved_) return wake_at(retry);
    Train& train = best->trains.pop();
    turn_ = best->turn;
    best->turn += train.packets;
    --waiting_;
    transmit(train);
  }
  if (waiting_ != 0) wake_at(wire_.free_at());
}

void Channel::transmit(Train& train) {
  const Time now = events_.now();
  const Time duration = rate_.time_for(train.wire_bytes);
  const Time end = wire_.reserve(now, duration);
  wire_bytes_ += train.wire_bytes;
  credits_for(train).free -= train.wire_bytes;
  if (train.from != nullptr) train.from->return_credits(train, end + train.from->latency_);
  train.from = this;

  Channel* next = (++train.hop)->channel;
  if (next == nullptr) {
    return_credits(train, end + 2 * latency_);
    events_.at<&Endpoint::receive>(end + latency_ + train.to->latency_of(train.kind), *train.to,
                                   train);
    return;
  }
  // The train cuts through once its first packet is in. A faster link takes it as late as still
  // lets its last packet leave on arrival, and is free for others until then.
  Time ready = end;
  if (train.packets > 1) {
    const std::uint32_t packet = train.wire_bytes / train.packets;
    ready = std::max(now + rate_.time_for(packet),
                     end - next->rate_.time_for(train.wire_bytes - packet));
  }
  events_.at<&Channel::offer>(ready + latency_, *next, train);
}

void Channel::wake_at(Time time) {
  if (time >= wake_at_) return;
  wake_at_ = time;
  events_.at<&Channel::wake>(time, *this);
}

void Channel::wake() {
  if (events_.now() != wake_at_) return;
  wake_at_ = kNever;
  if (waiting_ != 0) serve();
}

}  // namespace peerlane::models::pcie
