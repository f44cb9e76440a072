// NFS over RDMA: RPC-over-RDMA version 1 (RFC 8166), ONC RPC (RFC 5531), NFSv3 (RFC 1813) and NFSv4 (RFC 8881).
#include <algorithm>

#include "rocesniff/storage/protocol.h"
#include "rocesniff/wire/field.h"

namespace rocesniff::storage {
namespace {

enum RdmaProcedure : std::uint32_t { kRdmaMsg = 0, kRdmaNoMsg = 1, kRdmaError = 4 };
constexpr std::uint32_t kNfsProgram = 100003;
constexpr std::uint32_t kRpcsecGss = 6;

constexpr std::string_view kNfs3Procedures[] = {"NULL",   "GETATTR", "SETATTR",  "LOOKUP", "ACCESS",  "READLINK",
                                                "READ",   "WRITE",   "CREATE",   "MKDIR",  "SYMLINK", "MKNOD",
                                                "REMOVE", "RMDIR",   "RENAME",   "LINK",   "READDIR", "READDIRPLUS",
                                                "FSSTAT", "FSINFO",  "PATHCONF", "COMMIT"};
constexpr wire::CodeName kNfs4Operations[] = {{25, "READ"},
                                              {38, "WRITE"},
                                              {5, "COMMIT"},
                                              {9, "GETATTR"},
                                              {3, "ACCESS"},
                                              {4, "CLOSE"},
                                              {6, "CREATE"},
                                              {8, "DELEGRETURN"},
                                              {10, "GETFH"},
                                              {11, "LINK"},
                                              {12, "LOCK"},
                                              {13, "LOCKT"},
                                              {14, "LOCKU"},
                                              {15, "LOOKUP"},
                                              {16, "LOOKUPP"},
                                              {18, "OPEN"},
                                              {20, "OPEN_CONFIRM"},
                                              {21, "OPEN_DOWNGRADE"},
                                              {22, "PUTFH"},
                                              {24, "PUTROOTFH"},
                                              {26, "READDIR"},
                                              {27, "READLINK"},
                                              {28, "REMOVE"},
                                              {29, "RENAME"},
                                              {30, "RENEW"},
                                              {32, "SAVEFH"},
                                              {33, "SECINFO"},
                                              {34, "SETATTR"},
                                              {35, "SETCLIENTID"},
                                              {36, "SETCLIENTID_CONFIRM"},
                                              {41, "BIND_CONN_TO_SESSION"},
                                              {42, "EXCHANGE_ID"},
                                              {43, "CREATE_SESSION"},
                                              {44, "DESTROY_SESSION"},
                                              {45, "FREE_STATEID"},
                                              {47, "GETDEVICEINFO"},
                                              {49, "LAYOUTCOMMIT"},
                                              {50, "LAYOUTGET"},
                                              {51, "LAYOUTRETURN"},
                                              {52, "SECINFO_NO_NAME"},
                                              {53, "SEQUENCE"},
                                              {55, "TEST_STATEID"},
                                              {57, "DESTROY_CLIENTID"},
                                              {58, "RECLAIM_COMPLETE"},
                                              {59, "ALLOCATE"},
                                              {60, "COPY"},
                                              {62, "DEALLOCATE"},
                                              {68, "READ_PLUS"},
                                              {69, "SEEK"},
                                              {71, "CLONE"},
                                              {72, "GETXATTR"},
                                              {73, "SETXATTR"},
                                              {74, "LISTXATTRS"},
                                              {75, "REMOVEXATTR"}};

// Versions 3 and 4 number their statuses alike.
constexpr wire::CodeName kNfsFailures[] = {{5, "NFSERR_IO"},
                                           {28, "NFSERR_NOSPC"},
                                           {69, "NFSERR_DQUOT"},
                                           {10001, "NFSERR_BADHANDLE"},
                                           {10006, "NFSERR_SERVERFAULT"},
                                           {10036, "NFSERR_BADXDR"}};
constexpr wire::CodeName kNfsRetries[] = {
    {10008, "NFSERR_DELAY"},        {10011, "NFSERR_EXPIRED"},        {10013, "NFSERR_GRACE"},
    {10019, "NFSERR_MOVED"},        {10022, "NFSERR_STALE_CLIENTID"}, {10023, "NFSERR_STALE_STATEID"},
    {10024, "NFSERR_OLD_STATEID"},  {10025, "NFSERR_BAD_STATEID"},    {10052, "NFSERR_BADSESSION"},
    {10053, "NFSERR_BADSLOT"},      {10063, "NFSERR_SEQ_MISORDERED"}, {10068, "NFSERR_RETRY_UNCACHED_REP"},
    {10087, "NFSERR_DELEG_REVOKED"}};
constexpr wire::CodeName kNfsRefusals[] = {{1, "NFSERR_PERM"},         {2, "NFSERR_NOENT"},
                                           {6, "NFSERR_NXIO"},         {13, "NFSERR_ACCES"},
                                           {17, "NFSERR_EXIST"},       {18, "NFSERR_XDEV"},
                                           {20, "NFSERR_NOTDIR"},      {21, "NFSERR_ISDIR"},
                                           {22, "NFSERR_INVAL"},       {27, "NFSERR_FBIG"},
                                           {30, "NFSERR_ROFS"},        {63, "NFSERR_NAMETOOLONG"},
                                           {66, "NFSERR_NOTEMPTY"},    {70, "NFSERR_STALE"},
                                           {10004, "NFSERR_NOTSUPP"},  {10010, "NFSERR_DENIED"},
                                           {10012, "NFSERR_LOCKED"},   {10016, "NFSERR_WRONGSEC"},
                                           {10018, "NFSERR_RESOURCE"}, {10021, "NFSERR_MINOR_VERS_MISMATCH"},
                                           {10038, "NFSERR_OPENMODE"}};

// Reads XDR. Past the captured bytes every word is 0, and whole() is false.
class Xdr {
 public:
  explicit Xdr(wire::Bytes bytes) : bytes_(bytes) {}

  bool whole() const { return at_ <= bytes_.size(); }
  std::uint64_t offset() const { return at_; }
  std::uint32_t word() {
    at_ += 4;
    return whole() ? wire::load32(&bytes_[at_ - 4]) : 0;
  }
  void skip(std::uint64_t bytes) { at_ += (bytes + 3) & ~std::uint64_t{3}; }
  void skip_opaque() { skip(word()); }
  Buffer segment() {
    Buffer buffer{.key = word(), .length = word()};
    buffer.address = std::uint64_t{word()} << 32;
    buffer.address |= word();
    return whole() ? buffer : Buffer{};
  }

 private:
  wire::Bytes bytes_;
  std::uint64_t at_ = 0;
};

struct Chunks {
  Buffer first;
  std::uint32_t data_bytes = 0;  // Of the read and write lists.
  bool has_read_list = false;
  bool well_formed = true;

  explicit Chunks(Xdr& xdr) {
    while (more(xdr)) {
      xdr.skip(4);  // Its position.
      data_bytes += add_segments(xdr, 1);
      has_read_list = true;
    }
    while (more(xdr)) data_bytes += add_segments(xdr, xdr.word());
    if (more(xdr)) add_segments(xdr, xdr.word());
  }

 private:
  bool more(Xdr& xdr) {
    const std::uint32_t present = xdr.word();
    well_formed = well_formed && present <= 1;
    return well_formed && present == 1;
  }
  std::uint32_t add_segments(Xdr& xdr, std::uint32_t count) {
    std::uint32_t bytes = 0;
    for (; count > 0 && xdr.whole(); --count) {
      const Buffer segment = xdr.segment();
      if (first.length == 0) first = segment;
      bytes += segment.length;
    }
    return bytes;
  }
};

// `xdr` is at the length of a read or a write.
void set_transfer(Command& command, Kind kind, Xdr& xdr) {
  command.kind = kind;
  if (const std::uint32_t bytes = xdr.word(); xdr.whole()) command.bytes = bytes;
}

void decode_nfs3_call(std::uint32_t procedure, Xdr& xdr, Command& command) {
  constexpr std::uint32_t kRead = 6, kWrite = 7, kCommit = 21;
  if (procedure < std::size(kNfs3Procedures)) command.name = kNfs3Procedures[procedure];
  if (procedure == kCommit) command.kind = Kind::kFlush;
  if (procedure != kRead && procedure != kWrite) return;
  xdr.skip_opaque();  // The file handle.
  xdr.skip(8);
  set_transfer(command, procedure == kRead ? Kind::kRead : Kind::kWrite, xdr);
}

// A COMPOUND goes by its first operation that does more than choose a session or a file, or look at that file.
void decode_compound(Xdr& xdr, Command& command) {
  enum : std::uint32_t {
    kCommit = 5,
    kGetAttr = 9,
    kGetFh = 10,
    kPutFh = 22,
    kPutRootFh = 24,
    kRead = 25,
    kSaveFh = 32,
    kWrite = 38
  };
  enum : std::uint32_t { kSequence = 53, kCopy = 60, kReadPlus = 68 };
  constexpr std::size_t kStateIdAndOffset = 24;
  xdr.skip_opaque();  // The tag.
  xdr.skip(4);
  std::uint32_t operation = 0;
  for (std::uint32_t left = xdr.word(); left > 0; --left) {
    operation = xdr.word();
    if (operation == kSequence) {
      xdr.skip(32);
    } else if (operation == kPutFh) {
      xdr.skip_opaque();
    } else if (operation == kGetAttr) {
      xdr.skip(std::uint64_t{xdr.word()} * 4);
    } else if (operation != kPutRootFh && operation != kSaveFh && operation != kGetFh) {
      break;
    }
  }
  command.name = wire::name_of(kNfs4Operations, operation, "COMPOUND");
  command.open_ended = operation == kCopy;
  if (operation == kCommit) command.kind = Kind::kFlush;
  if (operation == kRead || operation == kReadPlus || operation == kWrite) {
    xdr.skip(kStateIdAndOffset + (operation == kWrite ? 4 : 0));
    set_transfer(command, operation == kWrite ? Kind::kWrite : Kind::kRead, xdr);
  }
}

void decode_call(Xdr& xdr, Message& message) {
  const std::uint32_t rpc_version = xdr.word(), program = xdr.word(), version = xdr.word(), procedure = xdr.word();
  if (rpc_version != 2 || program != kNfsProgram) return;
  message.unmistakable = true;
  if (!xdr.whole()) return;
  // Kerberos may wrap or encrypt the arguments.
  if (xdr.word() == kRpcsecGss) xdr = Xdr({});
  xdr.skip_opaque();
  xdr.skip(4);  // The verifier.
  xdr.skip_opaque();
  if (version == 3 || procedure == 0) {
    decode_nfs3_call(procedure, xdr, message.command);
  } else if (version == 4) {
    decode_compound(xdr, message.command);
  }
}

Status nfs_status(std::uint32_t code) {
  using enum Status::Result;
  if (code == 0) return {"NFS_OK"};
  if (const auto name = wire::name_of(kNfsFailures, code); !name.empty()) return {name, code, kFailed};
  if (const auto name = wire::name_of(kNfsRetries, code); !name.empty()) return {name, code, kRetry};
  return {wire::name_of(kNfsRefusals, code), code, kDeclined};
}

Status decode_reply(Xdr& xdr) {
  using enum Status::Result;
  if (const bool denied = xdr.word() != 0; denied) {
    if (xdr.word() == 0) return {"RPC_MISMATCH", 0, xdr.whole() ? kFailed : kOk};
    const std::uint32_t why = xdr.word();
    const bool context_expired = why == 13 || why == 14;
    return {"AUTH_ERROR", why, context_expired ? kRetry : kDeclined};
  }
  const bool wrapped = xdr.word() == kRpcsecGss;
  xdr.skip_opaque();
  // Clients find out which programs and versions a server has by trying.
  constexpr wire::CodeName kNotAccepted[] = {
      {1, "PROG_UNAVAIL"}, {2, "PROG_MISMATCH"}, {3, "PROC_UNAVAIL"}, {4, "GARBAGE_ARGS"}, {5, "SYSTEM_ERR"}};
  if (const std::uint32_t why = xdr.word(); why != 0) {
    return {wire::name_of(kNotAccepted, why), why, why <= 3 ? kDeclined : kFailed};
  }
  const std::uint32_t code = xdr.word();
  return xdr.whole() && !wrapped ? nfs_status(code) : Status{};
}

std::optional<Message> decode_nfs(const Send& send, std::uint8_t& /*state*/) {
  Xdr xdr(send.bytes);
  Message message{.id = xdr.word()};
  const std::uint32_t version = xdr.word(), credits = xdr.word(), procedure = xdr.word();
  if (!xdr.whole() || version != 1) return std::nullopt;
  message.credits = credits;
  if (procedure == kRdmaError) {
    const std::uint32_t error = xdr.word();
    message.type = Message::Type::kCompletion;
    message.status = {error == 1 ? "RDMA_ERROR ERR_VERS" : "RDMA_ERROR ERR_CHUNK", error, Status::Result::kFailed};
    return message;
  }
  if (procedure != kRdmaMsg && procedure != kRdmaNoMsg) return std::nullopt;

  const Chunks chunks(xdr);
  if (!chunks.well_formed) return std::nullopt;
  message.command.buffer = chunks.first;
  message.command.bytes = chunks.data_bytes;
  if (chunks.has_read_list) message.type = Message::Type::kCommand;
  if (procedure == kRdmaNoMsg) {  // The RPC message itself travels in a chunk.
    message.unmistakable = chunks.has_read_list && xdr.whole() && xdr.offset() == send.length;
    return message;
  }

  const std::uint32_t xid = xdr.word(), direction = xdr.word();
  if (!xdr.whole()) return message;
  if (xid != message.id || direction > 1) return std::nullopt;
  message.type = direction == 0 ? Message::Type::kCommand : Message::Type::kCompletion;
  if (direction == 0) {
    decode_call(xdr, message);
  } else {
    message.status = decode_reply(xdr);
  }
  return message;
}

}  // namespace

const Protocol kNfs{"nfs", {"rpcrdma"}, /*followed=*/true, decode_nfs};

}  // namespace rocesniff::storage
