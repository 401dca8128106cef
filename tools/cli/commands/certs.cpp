#include "tools/cli/commands/certs.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "common/authority.hpp"
#include "common/descriptor.hpp"
#include "common/random.hpp"
#include "proto/limits.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kAuthorityDays = 3650;
constexpr mode_t kPrivate = 0600;
constexpr mode_t kPublic = 0644;

using Nodes = std::map<std::string, std::vector<std::string>>;  // to their hosts

bool is_name(const std::string& text) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  return !text.empty() && text.size() <= kMaxNameBytes && text.front() != '.' &&
         std::all_of(text.begin(), text.end(), allowed);
}

Nodes parse_nodes(const std::vector<std::string>& arguments) {
  Nodes nodes;
  for (const std::string& argument : arguments) {
    std::istringstream words(argument);
    std::string name;
    std::getline(words, name, '=');
    bool valid = is_name(name) && name != "ca.crt" && name != "ca.key";
    const auto [node, is_new] = nodes.try_emplace(name);
    for (std::string host; std::getline(words, host, ',');) {
      if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
      valid = valid && (is_name(host) || is_ip_address(host));
      node->second.push_back(host);
    }
    if (!valid) {
      throw Failure(Code::invalid_argument, quote(argument),
                    " is not NAME or NAME=HOST,HOST..., like gpu-7 or gpu-7=10.0.0.7,fd00::7");
    }
    if (!is_new)
      throw Failure(Code::invalid_argument, "node ", quote(name), " is named twice; name each once");
  }
  return nodes;
}

std::string read_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw_errno(cat("read ", quote(path.string())));
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

void create_file(const fs::path& path, const std::string& contents, mode_t mode) {
  const std::string action = cat("create ", quote(path.string()));
  const auto file =
      Descriptor::checked(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode), action);
  for (std::string_view rest = contents; !rest.empty();) {
    const ssize_t written = write(file.get(), rest.data(), rest.size());
    if (written < 0) throw_errno(action);
    rest.remove_prefix(static_cast<std::size_t>(written));
  }
  if (fsync(file.get()) != 0) throw_errno(action);
}

void ensure_directory(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw Failure(Code::unavailable, "cannot create ", quote(path.string()), ": ", error.message());
}

/// A CA, a node's directory, or a certificate that was renewed.
struct CreatedFile {
  fs::path path;
  std::string kind;
  std::string remark;
  std::string valid_until;
};

std::string end_of(X509* certificate) { return openssl::describe(X509_get0_notAfter(certificate)); }

Authority load_authority(const fs::path& directory) {
  return {openssl::parse_certificates(read_file(directory / "ca.crt"), directory / "ca.crt"),
          openssl::parse_key(read_file(directory / "ca.key"), directory / "ca.key"), directory};
}

std::vector<CreatedFile> add_nodes(const fs::path& directory, const Nodes& nodes, int days) {
  if (nodes.empty())
    throw Failure(Code::invalid_argument, "no node is named; write farheap certs DIRECTORY NODE...");
  for (const auto& [name, hosts] : nodes) {
    if (!fs::exists(fs::symlink_status(directory / name))) continue;
    throw Failure(
        Code::invalid_argument, quote((directory / name).string()),
        " exists, and nothing is overwritten; leave that node out, use --renew, or remove it for a new key");
  }

  std::vector<CreatedFile> report;
  if (!fs::exists(directory / "ca.crt") && !fs::exists(directory / "ca.key")) {
    const Authority created(std::max(days, kAuthorityDays));
    ensure_directory(directory);
    create_file(directory / "ca.key", to_pem(created.key()), kPrivate);
    create_file(directory / "ca.crt", to_pem(created.certificate()), kPublic);
    report.push_back({directory / "ca.key", "ca", "a new CA: keep it safe, and give it to no node",
                      end_of(created.certificate())});
  }
  const Authority authority = load_authority(directory);
  const std::string trusted = read_file(directory / "ca.crt");
  for (const auto& [name, hosts] : nodes) {
    const openssl::Key key = generate_key();
    const openssl::Certificate certificate = authority.issue(name, hosts, key.get(), days);
    ensure_directory(directory / name);
    create_file(directory / name / "tls.key", to_pem(key.get()), kPrivate);
    create_file(directory / name / "tls.crt", to_pem(certificate.get()), kPublic);
    create_file(directory / name / "ca.crt", trusted, kPublic);
    report.push_back(
        {directory / name, "node", "copy it to that node, as its --tls-dir", end_of(certificate.get())});
  }
  return report;
}

/// A running daemon may be reading it, so there is a whole certificate at `path` at every moment. Returns
/// where the old one is kept.
fs::path supersede(const fs::path& path, const std::string& contents) {
  fs::path kept;
  for (int number = 1; kept.empty() || fs::exists(kept); ++number) kept = cat(path.string(), '.', number);
  const fs::path draft = cat(path.string(), '.', hex(random_id()));
  create_file(kept, read_file(path), kPublic);
  create_file(draft, contents, kPublic);
  if (rename(draft.c_str(), path.c_str()) != 0) throw_errno(cat("replace ", quote(path.string())));
  return kept;
}

std::vector<CreatedFile> renew_nodes(const fs::path& directory, Nodes nodes, int days) {
  const Authority authority = load_authority(directory);
  if (nodes.empty()) {
    for (const fs::directory_entry& entry : fs::directory_iterator(directory)) {
      if (entry.is_directory() && fs::exists(entry.path() / "tls.crt")) nodes[entry.path().filename()];
    }
  }
  std::map<fs::path, openssl::Certificate> renewed;
  for (const auto& [name, hosts] : nodes) {
    const fs::path path = directory / name / "tls.crt";
    if (!hosts.empty()) {
      throw Failure(Code::invalid_argument, "--renew keeps a certificate's hosts; to change them, remove ",
                    quote((directory / name).string()), " and add the node again");
    }
    const auto old = openssl::parse_certificates(read_file(path), path);
    if (!authority.has_signed(old.front().get())) {
      throw Failure(Code::invalid_argument, quote(path.string()), " is not from the CA in ",
                    quote(directory.string()), "; remove that node's directory and add it again");
    }
    renewed[path] = authority.renew(old.front().get(), days);
  }
  if (renewed.empty())
    throw Failure(Code::invalid_argument, quote(directory.string()),
                  " has no node to renew; add some without --renew");

  std::vector<CreatedFile> report;
  for (const auto& [path, certificate] : renewed) {
    const fs::path kept = supersede(path, to_pem(certificate.get()));
    report.push_back(
        {path, "renewal", "renewed; the old one is " + kept.filename().string(), end_of(certificate.get())});
  }
  return report;
}

}  // namespace

std::string make_certificates(const CertsOptions& options, bool json) {
  const Nodes nodes = parse_nodes(options.nodes);
  std::vector<Row> rows{headings({"PATH", "VALID UNTIL", "NOTE"})};
  Json list = Json::array();
  for (const CreatedFile& created : options.renew ? renew_nodes(options.directory, nodes, options.days)
                                                  : add_nodes(options.directory, nodes, options.days)) {
    rows.push_back({created.path.string(), created.valid_until, created.remark});
    list.push_back(
        {{"path", created.path.string()}, {"kind", created.kind}, {"valid_until", created.valid_until}});
  }
  return json ? format_json({{"made", list}}) : format_table(rows);
}

}  // namespace farheap::cli
