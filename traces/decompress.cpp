// The four libraries are called directly, since each then verifies its format's checksums.
#include <bzlib.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include <new>
#include <vector>

#include "traces/stream.hpp"
#include "traces/trace.hpp"

namespace peerlane::traces {
namespace {

/// What a codec has still to read, and the room that it has left to write.
struct Transfer {
  char* in = nullptr;
  std::size_t in_size = 0;
  char* out = nullptr;
  std::size_t out_size = 0;
};

enum class Progress { going, member_ended, damaged };

/// Makes one call to a library whose state has zlib's four members.
template <typename State, typename Call>
int advance_codec(State& state, Transfer& transfer, Call call) {
  state.next_in = reinterpret_cast<decltype(state.next_out)>(transfer.in);
  state.avail_in = transfer.in_size;
  state.next_out = reinterpret_cast<decltype(state.next_out)>(transfer.out);
  state.avail_out = transfer.out_size;
  const int status = call();
  transfer = {transfer.in + (transfer.in_size - state.avail_in), state.avail_in,
              reinterpret_cast<char*>(state.next_out), state.avail_out};
  return status;
}

Progress progress_of(int status, int going, int ended) {
  if (status == going) return Progress::going;
  return status == ended ? Progress::member_ended : Progress::damaged;
}

struct Gzip {
  static constexpr const char* kName = "gzip";
  z_stream state{};

  bool start() { return inflateInit2(&state, MAX_WBITS + 16) == Z_OK; }
  void stop() { inflateEnd(&state); }
  Progress step(Transfer& transfer) {
    const int status = advance_codec(state, transfer, [&] { return inflate(&state, Z_NO_FLUSH); });
    return progress_of(status == Z_BUF_ERROR ? Z_OK : status, Z_OK, Z_STREAM_END);
  }
};

struct Xz {
  static constexpr const char* kName = "xz";
  lzma_stream state{};

  bool start() { return lzma_stream_decoder(&state, std::uint64_t{1} << 30, 0) == LZMA_OK; }
  void stop() { lzma_end(&state); }
  Progress step(Transfer& transfer) {
    const int status = advance_codec(state, transfer, [&] { return lzma_code(&state, LZMA_RUN); });
    return progress_of(status == LZMA_BUF_ERROR ? LZMA_OK : status, LZMA_OK, LZMA_STREAM_END);
  }
};

struct Bzip2 {
  static constexpr const char* kName = "bzip2";
  bz_stream state{};

  bool start() { return BZ2_bzDecompressInit(&state, 0, 0) == BZ_OK; }
  void stop() { BZ2_bzDecompressEnd(&state); }
  Progress step(Transfer& transfer) {
    const int status = advance_codec(state, transfer, [&] { return BZ2_bzDecompress(&state); });
    return progress_of(status, BZ_OK, BZ_STREAM_END);
  }
};

struct Zstd {
  static constexpr const char* kName = "zstd";
  ZSTD_DStream* state = nullptr;

  bool start() { return (state = ZSTD_createDStream()) != nullptr; }
  void stop() const { ZSTD_freeDStream(state); }
  Progress step(Transfer& transfer) const {
    ZSTD_inBuffer in{transfer.in, transfer.in_size, 0};
    ZSTD_outBuffer out{transfer.out, transfer.out_size, 0};
    const std::size_t status = ZSTD_decompressStream(state, &out, &in);
    transfer = {transfer.in + in.pos, in.size - in.pos, transfer.out + out.pos, out.size - out.pos};
    if (ZSTD_isError(status) != 0) return Progress::damaged;
    return status == 0 ? Progress::member_ended : Progress::going;
  }
};

/// Reads every member of a file, since parallel compressors and `cat` make files of several.
template <typename Codec>
class CompressedStream final : public Stream {
 public:
  explicit CompressedStream(std::unique_ptr<Stream> source) : source_(std::move(source)) {}
  CompressedStream(const CompressedStream&) = delete;
  CompressedStream& operator=(const CompressedStream&) = delete;
  ~CompressedStream() override {
    if (in_member_) codec_.stop();
  }

 private:
  std::size_t produce(char* to, std::size_t size) override {
    transfer_.out = to;
    transfer_.out_size = size;
    while (transfer_.out == to) {
      if (transfer_.in_size == 0) {
        transfer_.in = buffer_.data();
        transfer_.in_size = source_->read(buffer_.data(), buffer_.size());
      }
      const bool exhausted = transfer_.in_size == 0;
      if (!in_member_) {
        if (exhausted) return 0;
        if (!start_member()) continue;
      }
      const Progress progress = codec_.step(transfer_);
      if (progress == Progress::damaged) fail("is damaged");
      if (progress == Progress::member_ended) {
        codec_.stop();
        in_member_ = false;
      } else if (exhausted && transfer_.out == to) {
        fail("is cut short");
      }
    }
    return transfer_.out - to;
  }

  /// Passes over the zero bytes that may pad a member. Returns whether another member began.
  bool start_member() {
    for (; transfer_.in_size > 0 && *transfer_.in == 0; --transfer_.in_size) ++transfer_.in;
    if (transfer_.in_size == 0) return false;
    if (!codec_.start()) throw std::bad_alloc();
    in_member_ = true;
    return true;
  }

  [[noreturn]] static void fail(const char* problem) {
    throw TraceError(std::string("its ") + Codec::kName + " data " + problem);
  }

  std::unique_ptr<Stream> source_;
  std::vector<char> buffer_ = std::vector<char>(64 * 1024);
  Transfer transfer_;
  Codec codec_;
  bool in_member_ = false;
};

}  // namespace

std::unique_ptr<Stream> decompressed(std::unique_ptr<Stream> stream) {
  const std::string_view head = stream->peek(10);
  if (head.starts_with("\x1f\x8b"))
    return std::make_unique<CompressedStream<Gzip>>(std::move(stream));
  if (head.starts_with("\3757zXZ"))
    return std::make_unique<CompressedStream<Xz>>(std::move(stream));
  if (head.starts_with("BZh") && head.ends_with("1AY&SY")) {
    return std::make_unique<CompressedStream<Bzip2>>(std::move(stream));
  }
  // pzstd starts a file with a skippable frame.
  if (head.starts_with("\x28\xb5\x2f\xfd") || head.starts_with("P*M\x18")) {
    return std::make_unique<CompressedStream<Zstd>>(std::move(stream));
  }
  return stream;
}

}  // namespace peerlane::traces
