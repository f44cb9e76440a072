rocesniff_library(serve
  PUBLIC rocesniff::cli rocesniff::pipeline nlohmann_json::nlohmann_json
  PRIVATE rocesniff::report OpenSSL::SSL PkgConfig::PROMETHEUS)
rocesniff_embed(rocesniff_serve kPageHtml page/index.html)
rocesniff_embed(rocesniff_serve kPageStyle page/style.css)
rocesniff_embed(rocesniff_serve kPageScript page/app.js)
rocesniff_embed(rocesniff_serve kPageFormat page/format.js)
rocesniff_embed(rocesniff_serve kPageCharts page/charts.js)
rocesniff_embed(rocesniff_serve kPageViews page/views.js)
rocesniff_embed(rocesniff_serve kPageIcon page/icon.svg)
