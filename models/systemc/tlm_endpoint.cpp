#include "models/systemc/tlm_endpoint.hpp"

namespace peerlane::models {

TlmEndpoint::TlmEndpoint(const sc_core::sc_module_name& module_name, Simulation& simulation,
                         pcie::Endpoint& endpoint, std::uint64_t bar_size)
    : sc_module(module_name),
      simulation_(simulation),
      endpoint_(endpoint),
      bar_address_(endpoint.claim(bar_size, *this)) {
  dma.bind(*this);
}

inline bool TlmEndpoint::begin(tlm::tlm_generic_payload& payload, sc_core::sc_event* ended) {
  if (payload.get_command() == tlm::TLM_IGNORE_COMMAND || payload.get_data_length() == 0 ||
      payload.get_byte_enable_ptr() != nullptr) {
    payload.set_response_status(tlm::TLM_GENERIC_ERROR_RESPONSE);
    return false;
  }
  simulation_.enter();
  Request& request = requests_.take();
  request.owner = this;
  request.payload = &payload;
  request.ended = ended;
  request.write = payload.is_write();
  request.relaxed = !request.write && payload.get_extension<RelaxedOrdering>() != nullptr;
  request.address = BusAddress{payload.get_address()};
  request.data = {reinterpret_cast<std::byte*>(payload.get_data_ptr()), payload.get_data_length()};
  request.formula = formula_;
  formula_.recipe = nullptr;
  endpoint_.start(request);
  return true;
}

tlm::tlm_sync_enum TlmEndpoint::nb_transport_fw(tlm::tlm_generic_payload& payload,
                                                tlm::tlm_phase& phase, sc_core::sc_time& delay) {
  if (phase != tlm::BEGIN_REQ) return tlm::TLM_COMPLETED;
  if (delay.value() != 0) {
    payload.set_response_status(tlm::TLM_GENERIC_ERROR_RESPONSE);
    return tlm::TLM_COMPLETED;
  }
  if (!begin(payload, nullptr)) return tlm::TLM_COMPLETED;
  phase = tlm::END_REQ;
  return tlm::TLM_UPDATED;
}

void TlmEndpoint::b_transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) {
  wait(std::exchange(delay, sc_core::SC_ZERO_TIME));
  sc_core::sc_event ended;
  if (begin(payload, &ended)) wait(ended);
}

void TlmEndpoint::respond(Request& request) {
  tlm::tlm_generic_payload& payload = *request.payload;
  payload.set_response_status(request.failed ? tlm::TLM_ADDRESS_ERROR_RESPONSE
                                             : tlm::TLM_OK_RESPONSE);
  requests_.give_back(request);
  if (request.ended != nullptr) [[unlikely]]
    return request.ended->notify(sc_core::SC_ZERO_TIME);
  tlm::tlm_phase phase = tlm::BEGIN_RESP;
  sc_core::sc_time delay;
  dma->nb_transport_bw(payload, phase, delay);
}

bool TlmEndpoint::access(tlm::tlm_command command, BusAddress address, std::span<std::byte> data) {
  access_.set_command(command);
  access_.set_address(raw(address) - raw(bar_address_));
  access_.set_data_ptr(reinterpret_cast<unsigned char*>(data.data()));
  access_.set_data_length(data.size());
  access_.set_streaming_width(data.size());
  access_.set_response_status(tlm::TLM_INCOMPLETE_RESPONSE);
  sc_core::sc_time delay;
  bar->b_transport(access_, delay);
  return access_.is_response_ok();
}

bool TlmEndpoint::read(const pcie::Endpoint& /*requester*/, BusAddress address,
                       std::span<std::byte> data) {
  return access(tlm::TLM_READ_COMMAND, address, data);
}

bool TlmEndpoint::write(const pcie::Endpoint& /*requester*/, BusAddress address,
                        std::span<const std::byte> data) {
  return access(tlm::TLM_WRITE_COMMAND, address,
                {const_cast<std::byte*>(data.data()), data.size()});
}

}  // namespace peerlane::models
